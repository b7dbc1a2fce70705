"""A node's copy of the catalogue of published matrices, which it keeps for the next scheduler."""

from __future__ import annotations

from madlinq.net.messages import Catalogue, Publication, Shelved, Unshelve
from madlinq.net.uplink import Uplink


class Shelf:
    def __init__(self, uplink: Uplink) -> None:
        self.catalogue = Catalogue(0, (), {}, ())
        self._records: dict[int, Publication] = {}
        self._uplink = uplink

    def obey(self, order: Publication | Catalogue | Unshelve) -> None:
        if isinstance(order, Publication):
            self._records[order.id] = order
        elif isinstance(order, Catalogue):
            self.catalogue, self._records = order, {id: self._records[id] for id in order.ids}
            self._uplink.send(Shelved(order.version))
        else:
            for message in (*self._records.values(), self.catalogue):
                self._uplink.send(message)
