"""The agent card, made from settings alone: a gateway needs no agent's file."""

from a2a.types import (
    AgentCapabilities,
    AgentCard,
    AgentInterface,
    AgentSkill,
    HTTPAuthSecurityScheme,
    SecurityRequirement,
    SecurityScheme,
    StringList,
)

from .settings import A2aSettings, CardSkill

RPC_PATH = "/a2a"
REST_PATH = "/a2a/rest"
IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
INPUT_MODES = ("text/plain", "application/json", "application/pdf", *IMAGES, "*/*")


def agent_card(settings: A2aSettings, url: str, *, authenticates: bool) -> AgentCard:
    name = settings.name or settings.agent or "Wakeful agent"
    skills = settings.skills or [CardSkill(name="chat", description=settings.description)]
    card = AgentCard(
        name=name,
        description=settings.description,
        version=settings.version,
        supported_interfaces=[
            AgentInterface(url=url + path, protocol_binding=binding, protocol_version="1.0")
            for binding, path in (("JSONRPC", RPC_PATH), ("HTTP+JSON", REST_PATH))
        ],
        capabilities=AgentCapabilities(streaming=True, push_notifications=True),
        default_input_modes=INPUT_MODES,
        default_output_modes=["text/plain", "application/json", "*/*"],
        skills=[
            AgentSkill(
                id=skill.name,
                name=skill.name,
                description=skill.description,
                tags=skill.tags or [skill.name],
                examples=skill.examples,
            )
            for skill in skills
        ],
    )
    if authenticates:
        bearer = HTTPAuthSecurityScheme(scheme="Bearer", bearer_format="JWT")
        card.security_schemes["bearer"].CopyFrom(SecurityScheme(http_auth_security_scheme=bearer))
        card.security_requirements.append(SecurityRequirement(schemes={"bearer": StringList()}))
    return card
