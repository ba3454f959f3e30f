"""Find, read and load Agent Skills: folders that hold a SKILL.md."""

from skillwing.skills.catalogue import BUNDLED
from skillwing.skills.errors import Problem, SkillError, SkillNotFound
from skillwing.skills.library import SkillLibrary
from skillwing.skills.needs import is_plain_setting, looks_like_a_secret
from skillwing.skills.parse import format_skill, parse_skill
from skillwing.skills.search import Match
from skillwing.skills.skill import Requirements, Skill, split_arguments
from skillwing.skills.skillset import Candidate, SkillSet

__all__ = [
    "BUNDLED",
    "Candidate",
    "Match",
    "Problem",
    "Requirements",
    "Skill",
    "SkillError",
    "SkillLibrary",
    "SkillNotFound",
    "SkillSet",
    "format_skill",
    "is_plain_setting",
    "looks_like_a_secret",
    "parse_skill",
    "split_arguments",
]
