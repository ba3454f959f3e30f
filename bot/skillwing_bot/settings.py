"""Everything the operator can set, and what each setting may hold. `env_file` reads them."""

from pathlib import Path
from typing import Annotated, Literal, Self

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, IPvAnyNetwork, model_validator

from skillwing import (
    DEFAULT_IMAGE_MODEL,
    DEFAULT_MODEL,
    Gemini,
    LocalModel,
    Model,
    SkillwingError,
    Vertex,
)
from skillwing_bot.setting_types import (
    AnyCase,
    Commas,
    Count,
    Credential,
    HostToken,
    Name,
    NameOrPath,
    Peer,
    Place,
    Port,
    Seconds,
    Source,
    Url,
)

ENV_FILE = Path(".env")
DATABASE_FILE = "skillwing.db"
_FIXED_PREFIXES = ("telegram_", "gemini_", "google_", "antigravity_")


class SettingsError(SkillwingError):
    pass


def variable(field: str) -> str:
    """The name that the operator types for a field."""
    return (field if field.startswith(_FIXED_PREFIXES) else f"skillwing_{field}").upper()


class Settings(BaseModel):
    model_config = ConfigDict(alias_generator=variable, hide_input_in_errors=True)

    telegram_bot_token: Credential | None = Field(
        None, description="The bot's token, from @BotFather."
    )
    gemini_api_key: Credential | None = Field(
        None, description="A Gemini key, from https://aistudio.google.com/apikey."
    )
    telegram_chat_id: Commas[Peer] = Field(
        [],
        description="Allowed users and groups (negative ids), separated by commas. The first "
        "user is the owner. Empty means nobody until someone pairs.",
    )
    telegram_skills: Commas[Source] = Field(
        [], description="Trusted skill folders and git sources, separated by commas."
    )
    telegram_workspace: Place | None = Field(
        None, description="A folder for the owner's private chat to work in."
    )
    telegram_api_url: Url = Field(
        "https://api.telegram.org",
        description="The root of a self-hosted Bot API server. With --local, mount its files "
        "at the same path.",
    )
    data_dir: Place = Field(
        default_factory=lambda: platformdirs.user_data_path("skillwing").resolve(),
        description="All state. By default ~/.local/share/skillwing on Linux.",
    )

    gemini_model: Name = Field(DEFAULT_MODEL, description="The model that answers.")
    gemini_transcription_model: Name = Field(
        DEFAULT_MODEL, description="The model that transcribes voice notes."
    )
    google_gemini_base_url: Url | None = Field(None, description="The root of a Gemini gateway.")
    vertex_project: Name | None = Field(
        None, description="Use Vertex AI in this project, with application default credentials."
    )
    vertex_location: Name = Field("global", description="The Vertex AI region.")
    local_model_url: Url | None = Field(
        None, description="Use this OpenAI-compatible server, such as Ollama, for GEMINI_MODEL."
    )
    speech_model: Name = Field("gemini-3.8-flash-lite-tts", description="The model that speaks.")
    image_model: Name = Field(DEFAULT_IMAGE_MODEL, description="The model that makes pictures.")
    voice: Name = Field("Kore", description="The voice of spoken replies.")
    whisper: NameOrPath | None = Field(
        None, description="Transcribe locally with this Whisper model, by name or folder."
    )
    persona: str = Field("", description="Added to the model's instructions in every chat.")

    chat_budget: Count = Field(
        5_000_000,
        description="Tokens a UTC day for one private chat or group, with all its topics.",
    )
    total_budget: Count = Field(25_000_000, description="Tokens for all chats in a UTC day.")
    disk_quota_mb: Count = Field(
        2048, description="MiB of files for one private chat or group, with all its topics."
    )
    chat_commands: Count = Field(
        2, description="Commands that run at once in one private chat or group."
    )
    total_commands: Count | None = Field(
        None,
        description="Commands that run at once in all chats. By default, by the machine's memory.",
    )
    model_calls: Count = Field(30, description="Model calls in a turn before it asks to go on.")
    stall_seconds: Seconds = Field(120, description="Silence from the model that ends a turn.")
    turn_seconds: Seconds = Field(900, description="The longest a turn may run.")
    idle_seconds: Seconds = Field(
        120, description="Quiet time after which conversations close and the harness stops."
    )

    git_tokens: Commas[HostToken] = Field(
        [], description="For private skill repositories: host=token pairs, separated by commas."
    )
    skill_directories: bool = Field(True, description="Search the public skill directories.")
    skills_sh_url: Url = Field("https://skills.sh", description="The root of skills.sh.")
    clawhub_url: Url = Field("https://clawhub.ai", description="The root of ClawHub.")
    readable_folders: Commas[Place] = Field(
        [], description="More folders that every chat may read."
    )
    writable_folders: Commas[Place] = Field(
        [], description="More folders that every chat may write."
    )
    web_networks: Commas[IPvAnyNetwork] = Field(
        [], description="Private networks whose pages may be read, such as 192.168.1.0/24."
    )
    mcp_config: Place | None = Field(None, description="A JSON file with an mcpServers object.")
    mcp_trusted: Commas[Name] = Field(
        [], description="MCP servers whose tools run without asking, separated by commas."
    )
    managed_agents: bool = Field(False, description="Let the bot delegate to Managed Agents.")
    managed_reuse: bool = Field(
        True, description="Keep a chat's remote sandbox and history from task to task."
    )

    webhook_url: Url | None = Field(
        None, description="Receive updates at this public HTTPS address instead of polling."
    )
    webhook_host: Name = Field("127.0.0.1", description="The address that the webhook listens on.")
    webhook_port: Port = Field(8080, description="The port that the webhook listens on.")
    log_format: Annotated[Literal["text", "json"], AnyCase] = Field(
        "text", description="The log's lines: text or json."
    )

    antigravity_harness_path: Place | None = Field(None, description="Another harness binary.")
    runtime: Annotated[Literal["harness", "agy"], AnyCase] = Field(
        "harness", description="harness, or agy for the owner's private chat."
    )
    agy_path: NameOrPath = Field("agy", description="The agy executable.")
    agy_model: Name | None = Field(None, description="An exact id from `agy models`.")
    agy_mode: Annotated[Literal["accept-edits", "plan"], AnyCase] | None = Field(
        None, description="agy's mode: accept-edits or plan."
    )
    agy_project: Name | None = Field(None, description="A project to use, instead of a new one.")
    agy_folders: Commas[Place] = Field([], description="More folders for agy, separated by commas.")
    agy_log_file: Place | None = Field(None, description="Where agy writes its log.")
    agy_skip_permissions: bool = Field(False, description="Let agy run any tool without asking.")

    @model_validator(mode="after")
    def _keep_chats_away_from_our_files(self) -> Self:
        grants = {
            "telegram_workspace": [self.telegram_workspace] if self.telegram_workspace else [],
            "writable_folders": self.writable_folders,
            "readable_folders": self.readable_folders,
        }
        skills = [Path(source).expanduser().resolve() for source in self.telegram_skills]
        for field, folders in grants.items():
            guarded = self.private_paths + ([] if field == "readable_folders" else skills)
            for folder in folders:
                for path in guarded:
                    if path.exists() or path == self.data_dir:
                        _refuse_overlap(variable(field), folder, path)
        return self

    @model_validator(mode="after")
    def _a_plan_runs_nothing(self) -> Self:
        if self.agy_mode == "plan" and self.agy_skip_permissions:
            raise ValueError(
                "SKILLWING_AGY_MODE=plan conflicts with SKILLWING_AGY_SKIP_PERMISSIONS. Choose one."
            )
        return self

    @property
    def private_paths(self) -> list[Path]:
        """What no chat may ever read."""
        return [ENV_FILE.resolve(), self.data_dir, *filter(None, [self.mcp_config])]

    @property
    def tokens_by_host(self) -> dict[str, str]:
        pairs = (pair.get_secret_value().partition("=") for pair in self.git_tokens)
        return {host.strip().lower(): token.strip() for host, _, token in pairs}

    @property
    def api_key(self) -> str:
        return self.gemini_api_key.get_secret_value() if self.gemini_api_key else ""

    @property
    def token(self) -> str:
        return self.telegram_bot_token.get_secret_value() if self.telegram_bot_token else ""

    def model(self, name: str | None = None) -> Model:
        name, base_url = name or self.gemini_model, self.google_gemini_base_url
        if self.local_model_url:
            return LocalModel(name, self.local_model_url)
        if self.vertex_project:
            return Vertex(name, self.vertex_project, self.vertex_location, base_url=base_url)
        return Gemini(name, self.api_key, base_url)

    def missing(self, *, telegram: bool) -> list[str]:
        """The fields that must be set before the assistant can run."""
        keyless = self.local_model_url or self.vertex_project
        needed = {
            "telegram_bot_token": telegram and not self.token,
            "gemini_api_key": not (self.api_key or keyless),
        }
        return [field for field, absent in needed.items() if absent]


def _refuse_overlap(setting: str, folder: Path, path: Path) -> None:
    if path.is_relative_to(folder) or folder.is_relative_to(path):
        raise ValueError(
            f"{setting} ({folder}) overlaps {path}, which holds the bot's own settings, data or "
            "skills. Choose a separate folder."
        )
