"""An app with its own login, and the gateway inside it. See docs/guides/chat-in-a-web-app.md."""

import os
import secrets
from pathlib import Path

from fastapi import FastAPI, Form, Request, responses, staticfiles
from starlette.middleware.sessions import SessionMiddleware

from wakeful.gateway import Gateway

gateway = Gateway(authenticate=lambda request: request.session.get("user"))
app = FastAPI(lifespan=gateway.lifespan)
app.add_middleware(SessionMiddleware, secret_key=os.environ["SESSION_SECRET"])


@app.post("/login")
def login(request: Request, user: str = Form(), password: str = Form()):
    if secrets.compare_digest(password.encode(), os.environ["TEAM_PASSWORD"].encode()):
        request.session["user"] = user
    return responses.RedirectResponse("/", 303)


app.mount("/agent", gateway)
app.mount("/", staticfiles.StaticFiles(directory=Path(__file__).parent / "public", html=True))
