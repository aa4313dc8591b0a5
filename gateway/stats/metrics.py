from gateway.config.live import LiveConfig
from gateway.store.rows import Row
from gateway.store.store import Store


class Metrics:
    def __init__(self, config: LiveConfig, store: Store) -> None:
        pass

    def observe(self, snapshot: Row) -> None:
        pass

    async def run(self) -> None:
        pass
