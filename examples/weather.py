"""A tool, and an answer as a validated object."""

import os
from dataclasses import dataclass

import httpx

from skillwing import BlockingAgent

API = os.getenv("OPEN_METEO_URL", "https://api.open-meteo.com")


@dataclass
class Advice:
    celsius: float
    umbrella: bool


def get_weather(latitude: float, longitude: float) -> dict[str, float]:
    """Get the temperature in °C and the rain in mm at a place, right now."""
    query = {"latitude": str(latitude), "longitude": str(longitude)}
    response = httpx.get(f"{API}/v1/forecast", params=query | {"current": "temperature_2m,rain"})
    current = response.raise_for_status().json()["current"]
    return {"celsius": current["temperature_2m"], "rain": current["rain"]}


with BlockingAgent(tools=[get_weather]) as agent:
    advice = agent.ask("Do I need an umbrella in Rome?", output=Advice).output
    print(f"{advice.celsius:g} °C.", "Take an umbrella." if advice.umbrella else "No umbrella.")
