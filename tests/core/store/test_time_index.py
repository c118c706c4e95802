from jitney_core.settings import Settings
from jitney_core.store import Change, Table, expire_rows, open_store, time_index, time_key

INDEX, THINGS = Table("s", "index", ordered=True), Table("s", "things")


async def test_rows_expire_a_page_at_a_time_with_what_they_name_and_none_early(tmp_path, monkeypatch):
    monkeypatch.setattr(time_index, "PAGE_ROWS", 2)
    store = await open_store(Settings(store=f"sqlite:///{tmp_path}"))
    change = Change("s")
    for at in (1, 2, 9, 10, 10.5):
        change.put(INDEX, time_key(at, f"thing {at}"), b"").put(THINGS, f"thing {at}", b"kept")
    await store.commit(change)

    backlogs = [await expire_rows(store, INDEX, 10, lambda it, name: it.delete(THINGS, name)) for _ in range(3)]

    assert backlogs == [True, True, False]
    assert await store.rows([INDEX, THINGS]) == [{time_key(10.5, "thing 10.5"): b""}, {"thing 10.5": b"kept"}]
    await store.close()
