from gateway.config.live import LiveConfig
from gateway.sessions.cache import SessionCache
from gateway.store.store import Store


class Janitor:
    def __init__(self, config: LiveConfig, store: Store, cache: SessionCache) -> None:
        pass

    async def run(self) -> None:
        pass
