"""Gives stored evidence to the namespace that now has its name, as after a cluster was rebuilt.

python -m bakeoff_operator.adopt            lists the names that have evidence
python -m bakeoff_operator.adopt NAME...    takes NAMESPACE, or NAMESPACE.UID for evidence that was set aside
"""

import asyncio
import os
import sys

from bakeoff_core.errors import InvalidInput
from bakeoff_core.store import Store, StoreError, namespaces
from bakeoff_operator.kube.client import ApiError, Kube, connect
from bakeoff_operator.tenants import find_namespace


async def main(sources: list[str], location: str) -> str | None:
    """Gives what went wrong."""
    if any(source.startswith("-") for source in sources):
        return __doc__
    try:
        with Store(location) as store:
            if not sources:
                with store.read() as db:
                    print(*namespaces.with_evidence(db), sep="\n")
            async with await connect() as api:
                for source in sources:
                    metadata = (await find_namespace(Kube(api), namespaces.namespace_of(source)))["metadata"]
                    with store.write() as db:
                        namespaces.adopt(db, source, metadata["uid"])
                    print(f"The evidence under {source} now belongs to the namespace {metadata['name']}.")
    except (ApiError, InvalidInput, StoreError) as error:
        return str(error)
    return None


if __name__ == "__main__":
    sys.exit(asyncio.run(main(sys.argv[1:], os.environ["BAKEOFF_STORE"])))
