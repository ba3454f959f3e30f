import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillwing.skills import SkillLibrary
from tests.standins.git import skill_text, write_files

SKILLS = {
    "bread": ("Bakes loaves.", "Knead well."),
    "bread-pudding": (
        "Bread, bread and more bread, baked in custard.",
        "Use stale bread and dairy.",
    ),
    "weather": ("Gives the forecast for a city.", "Mention an umbrella."),
    "train-times": ("Looks up railway departures and platforms.", "Allow for the weather."),
    "plant-care-diary": ("Says when to water houseplants.", "Ferns like shade."),
    "texting": ("Sends short messages.", "Be brief."),
    "unit-checks": ("Advice on testing code.", "Start small."),
    "caffè": ("Prepara un caffè.", "Macina."),
    "translate": ("把中文翻译成英文", "Keep the tone."),
    "run": ("Plans a jog.", "Warm up."),
    "do-it": ("Stops you putting things off.", "Begin."),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    files = {f"{n}/SKILL.md": skill_text(n, body, text) for n, (text, body) in SKILLS.items()}
    library = asyncio.run(SkillLibrary.open([write_files(tmp_path_factory.mktemp("s"), files)]))
    yield library
    library.close()


@pytest.mark.parametrize("name", SKILLS)
@pytest.mark.parametrize("form", ["{}", "Load {} please", "find the {} skill"])
def test_an_exact_name_comes_first(library, name, form):
    for typed in (name, name.upper().replace("-", " ")):
        first = library.matches(form.format(typed), ["custard", "railway"])[0]
        assert (first.skill.name, first.kind) == (name, "name")


@pytest.mark.parametrize(
    ("query", "name", "kind"),
    [
        ("wether", "weather", "misspelt name"),
        ("use the trian-times skill", "train-times", "misspelt name"),
        ("load bread-puding", "bread-pudding", "misspelt name"),
        ("plant-care-dairy", "plant-care-diary", "misspelt name"),
        ("traintimes", "train-times", "name"),
        ("caffe", "caffè", "name"),
        ("testing", "unit-checks", "few words"),
        ("which platform is my departure from?", "train-times", "words"),
        ("what's the weather in Oslo?", "weather", "words"),
        ("请帮我翻译中文", "translate", "words"),
        ("my ferns are sad", "plant-care-diary", "few words"),
    ],
)
def test_the_best_match_and_its_kind(library, query, name, kind):
    first = library.matches(query)[0]

    assert (first.skill.name, first.kind) == (name, kind)


def test_keywords_bridge_languages(library):
    assert library.search("Pioverà domani?") == []
    assert library.search("Pioverà domani?", ["rain", "forecast"])[0].name == "weather"


@pytest.mark.parametrize("query", ["", "?!", "hi, how are you today?", "thanks, please do that"])
def test_small_talk_finds_nothing(library, query):
    assert library.search(query) == []


def test_a_request_after_a_long_paste_is_found(library):
    paste = " ".join(f"w{number}" for number in range(50_000))

    assert library.search(f"{paste} railway departures")[0].name == "train-times"


def test_hidden_skills_use_up_none_of_the_limit(library):
    found = library.matches("bread", limit=1, visible=lambda skill: skill.name != "bread")

    assert [match.skill.name for match in found] == ["bread-pudding"]


async def test_a_rare_word_wins_among_hundreds_that_share_the_rest(library_of):
    files = {f"{n}/SKILL.md": skill_text(f"s{n}", description="Boils water.") for n in range(520)}
    library = await library_of(files | {"x/SKILL.md": skill_text("x", description="Boils eggs.")})

    assert library.search("boil water for eggs")[0].name == "x"
    assert len(library.search("boil water", limit=600)) == 521


syntax = st.sampled_from([*"\"*^:(){}-+'\0\ud800 ", " OR ", " NOT ", "NEAR(", "name:", "bread"])
queries = st.lists(syntax | st.text(max_size=4), max_size=10).map("".join)


@given(queries, st.lists(queries, max_size=3), st.integers(-1, 4))
def test_any_text_is_only_words_to_the_index(library, query, keywords, limit):
    found = library.search(query, keywords, limit)

    assert len(set(found)) == len(found) <= max(limit, 0)
    assert library.files_parsed == len(SKILLS)
