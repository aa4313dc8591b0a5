"""The life of a request: identify, resolve the thread, route, gather, plan, forward, record, prepare the next cut."""
