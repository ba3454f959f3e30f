"""Finding, reviewing, installing and updating skills that other people wrote."""

from skillwing.skills.install.content import MAX_BYTES
from skillwing.skills.install.directories import Directories, Listing, Listings
from skillwing.skills.install.records import Origin, Record
from skillwing.skills.install.review import Review
from skillwing.skills.install.risks import Concern
from skillwing.skills.install.sources import Source, describe_source
from skillwing.skills.install.staging import Candidate, Candidates
from skillwing.skills.install.store import SkillStore
from skillwing.skills.install.text import one_line, revealed

__all__ = [
    "MAX_BYTES",
    "Candidate",
    "Candidates",
    "Concern",
    "Directories",
    "Listing",
    "Listings",
    "Origin",
    "Record",
    "Review",
    "SkillStore",
    "Source",
    "describe_source",
    "one_line",
    "revealed",
]
