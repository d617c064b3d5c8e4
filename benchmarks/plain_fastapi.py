"""The peer of the calculators: the route that a user would write."""

import torch
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Request(BaseModel):
    input: list[float]


class Reply(BaseModel):
    output: list[float]
    derivative: list[float]


@app.post("/v1/activations/evaluate")
def sigmoid(body: Request) -> Reply:
    output = torch.tensor(body.input, dtype=torch.float64).sigmoid()
    return Reply(output=output.tolist(), derivative=(output * (1 - output)).tolist())
