import subprocess
import sys

import pytest

from jitney import App, DefinitionError, InputError, Plan

PLAYBOOK = "name: {name}\nsteps:\n  - id: only\n    skills: echo\n"


def test_decorators_work_bare_or_called_and_return_the_function():
    app = App("desk")

    def double(number: int) -> int:
        return 2 * number

    def flow(plan: Plan):
        plan.step("a", tool=double)

    assert app.tool(name="twice", effect="read")(double) is double
    assert app.agent(double) is double
    assert app.playbook(flow) is flow
    assert app.playbook(name="again", examples=["once more"])(flow) is flow
    assert app.agents["double"].spec.skills == {"double": 1.0}
    assert app.playbooks["flow"].plan.steps[0].tool == "twice"
    assert app.playbooks["again"].examples == ["once more"]


def test_bound_methods_and_loops_can_declare():
    class Ledger:
        def balance(self, account: str) -> int:
            return len(account)

    app = App("bank")
    app.tool(Ledger().balance)
    for language in ("de", "fr"):
        app.agent(lambda text: text, name=f"to_{language}", skills=["translate", language])
    assert [*app.tools, *app.agents] == ["balance", "to_de", "to_fr"]


@pytest.mark.parametrize("kind", ["tool", "agent", "playbook"])
def test_a_bad_name_is_refused_where_it_is_declared(kind):
    declare = getattr(App("desk"), kind)

    def twin(plan):
        plan.step("a", skills="echo")

    declare(twin)
    with pytest.raises(DefinitionError, match=f"already has the {kind} 'twin'"):
        declare(twin)
    with pytest.raises(DefinitionError, match="name="):
        declare("a name in the function's place")
    with pytest.raises(DefinitionError, match="no name of its own"):
        declare(lambda plan: None)


def test_an_app_included_by_two_ways_counts_once(shop):
    @shop.app.lifespan
    def pool():
        yield

    left, whole = App("left"), App("whole")
    left.include(shop.app)
    whole.include(left)
    whole.include(shop.app)
    assert (whole.tools, whole.agents, whole.playbooks) == (shop.app.tools, shop.app.agents, shop.app.playbooks)
    assert len(whole.lifespans) == 1


def test_playbooks_come_from_a_file_or_a_folder_without_its_hidden_copies(tmp_path):
    for path, name in {"a.yaml": "a", "more/b.YML": "b", "..data/a.yaml": "a", "._a.yaml": "a", "c.txt": "c"}.items():
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text(PLAYBOOK.format(name=name))
    one, every = App("one"), App("every")
    one.include(str(tmp_path / "a.yaml"))
    every.include(tmp_path)
    assert (list(one.playbooks), list(every.playbooks)) == (["a"], ["a", "b"])
    with pytest.raises(DefinitionError, match=r"a\.yaml: App 'one' already has the playbook 'a'"):
        one.include(tmp_path)


def test_including_nothing_is_an_error(tmp_path):
    with pytest.raises(DefinitionError, match="holds no playbook file"):
        App("desk").include(tmp_path)
    with pytest.raises(InputError, match=r"missing\.yaml"):
        App("desk").include(tmp_path / "missing.yaml")
    with pytest.raises(DefinitionError, match="Give an App"):
        App("desk").include(sys)


def test_a_lifespan_must_yield_and_take_at_most_the_client():
    async def forgot_to_yield():
        pass

    with pytest.raises(DefinitionError, match="never yields"):
        App("desk").lifespan(forgot_to_yield)
    with pytest.raises(DefinitionError, match="takes 2 arguments"):
        App("desk").lifespan(lambda client, pool: None)


def test_importing_jitney_loads_no_heavy_package():
    code = "import sys, jitney, jitney.roles, jitney.loading; print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    )
    assert "jitney.app" in loaded
    assert not loaded & {"faiss", "sklearn", "aiokafka", "redis", "numpy", "onnxruntime", "tantivy", "sqlalchemy"}
