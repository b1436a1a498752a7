"""The peer of `serve`: FastAPI around OpenCV 4, with a network and a thread for each core.

Usage: peer_serve.py CFG WEIGHTS PORT
"""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from peer_detect import detect, opencv

cfg, weights, port = sys.argv[1:]
app, own = FastAPI(), threading.local()
cv2.setNumThreads(1)
pool = ThreadPoolExecutor(
    os.process_cpu_count(), initializer=lambda: setattr(own, "runtime", opencv(cfg, weights))
)


def find(body: bytes) -> list[dict[str, Any]]:
    return detect(own.runtime, cv2.imdecode(np.frombuffer(body, np.uint8), cv2.IMREAD_COLOR))


async def answer(request: Request) -> JSONResponse:
    body = await request.body()
    return JSONResponse(await asyncio.get_running_loop().run_in_executor(pool, find, body))


app.post("/detect")(answer)
uvicorn.run(app, port=int(port), log_level="error", access_log=False)
