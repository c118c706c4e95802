from jitney_memory.retrieval import backlog
from tests.memory.rig import running, texts
from tests.support.waiting import until

CHINESE = ["退款需要五个工作日。", "我们星期天不营业。", "他对花生过敏。"]
ENGLISH = ["Parking is free for guests.", "The warranty lasts two years.", "Dogs are not allowed inside."]


async def first(rig, query):
    return texts(await rig.memory.recall(query))[0]


async def test_a_memory_is_found_by_meaning_from_any_language(sqlite_backend):
    async with running(sqlite_backend) as rig:
        ids = await rig.remember_all([*CHINESE, *ENGLISH])
        assert await first(rig, "钱多久能还给我") == CHINESE[0]
        assert await first(rig, "Does he have a nut allergy?") == CHINESE[2]
        assert await first(rig, "Can I bring my puppy?") == ENGLISH[2]
        assert await first(rig, "停车要收费吗") == ENGLISH[0]
        assert await first(rig, "¿Cuánto dura la garantía?") == ENGLISH[1]
        await rig.memory.forget(ids[3])
        assert ENGLISH[0] not in texts(await rig.memory.recall("停车要收费吗"))


async def test_recall_goes_on_while_old_memories_get_their_multilingual_vectors(sqlite_backend, monkeypatch):
    async with running(sqlite_backend, embedding={"supplements": False}) as rig:
        await rig.remember_all(CHINESE)
    async with running(sqlite_backend) as rig:
        with monkeypatch.context() as patch:
            patch.setattr(backlog.Backlog, "embed_batch", never_done)
            hits = await rig.memory.recall("星期天营业吗")
            assert hits[0].text == CHINESE[1] and hits.degraded

        async def caught_up():
            return not (await rig.memory.recall("星期天营业吗")).degraded

        await until(caught_up)
        assert await first(rig, "Does he have a nut allergy?") == CHINESE[2]


async def never_done(_):
    return False
