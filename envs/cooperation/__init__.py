"""Grid worlds for teams, equal to lbforaging and rware."""

import re

from jvec.envs._ids import Ids, Options
from jvec.envs.cooperation.foraging import Foraging
from jvec.envs.cooperation.warehouse import Warehouse


def _foraging_options(id: str) -> Options | None:
    pattern = (
        r"(?:LBF/|(?=Foraging))(?:Foraging-)?(2s-)?(\d{1,3})x\2-(\d{1,3})p-(\d{1,3})f(-coop)?-v3"
    )
    if not (found := re.fullmatch(pattern, id)):
        return None
    sizes = {"size": int(found[2]), "players": int(found[3]), "max_num_food": int(found[4])}
    return sizes | {"sight": 2 if found[1] else None, "force_coop": bool(found[5])}


def _warehouse_options(id: str) -> Options | None:
    pattern = (
        r"(?:RWARE/|(?=rware))(?:rware-)?(tiny|small|medium|large)-(\d{1,3})ag(-easy|-hard)?-v2"
    )
    if not (found := re.fullmatch(pattern, id)):
        return None
    rows, columns = {"tiny": (1, 3), "small": (2, 3), "medium": (2, 5), "large": (3, 5)}[found[1]]
    requests = int(int(found[2]) * {"-easy": 2, "-hard": 0.5}.get(found[3], 1))
    layout = {"shelf_rows": rows, "shelf_columns": columns}
    return layout | {"n_agents": int(found[2]), "request_queue_size": requests}


def resolve(id: str) -> tuple[str, Options] | None:
    """A built-in id and options, for any id of lbforaging's or rware's form."""
    if options := _foraging_options(id):
        return "LBF/Foraging-10x10-3p-3f-v3", options
    if options := _warehouse_options(id):
        return "RWARE/rware-tiny-2ag-v2", options
    return None


_FORAGING = [
    f"LBF/Foraging-{task}-v3"
    for task in (
        "8x8-2p-2f-coop",
        "2s-8x8-2p-2f-coop",
        "10x10-3p-3f",
        "2s-10x10-3p-3f",
        "15x15-3p-5f",
        "15x15-4p-3f",
        "15x15-4p-5f",
    )
]
_WAREHOUSES = [f"RWARE/rware-{task}-v2" for task in ("tiny-2ag", "tiny-4ag", "small-4ag")]
IDS: Ids = {id: (Foraging, _foraging_options(id) or {}) for id in _FORAGING}
IDS |= {id: (Warehouse, _warehouse_options(id) or {}) for id in _WAREHOUSES}
