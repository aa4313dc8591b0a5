"""The life of a request once its thread is known: route, plan, forward, record, and prepare the next cut."""
