"""The route class for requests that carry files."""

from fastapi import Request, Response
from fastapi.routing import APIRoute

from app.routes import Handler, bounded
from schemas.base import brief, suggest
from schemas.errors import InvalidInput, json_pointer


class UploadRoute(APIRoute):
    """An ordinary route whose files are spooled to disk, up to the limit on uploads."""

    def get_route_handler(self) -> Handler:
        call_endpoint, fields = super().get_route_handler(), [field.name for field in self.dependant.body_params]

        async def handle(request: Request) -> Response:
            request = bounded(request, "max_upload_bytes")
            async with request.form(max_files=8, max_fields=8) as form:  # read here, or FastAPI makes a 413 a 400
                for name, value in form.multi_items():
                    if name not in fields:
                        raise InvalidInput(
                            f"unknown field {brief(name)}. {suggest(name, fields)}", json_pointer(name[:100])
                        )
                    if value and isinstance(value, str):
                        raise InvalidInput(
                            f"this must be a file, not the text {brief(value)}; in curl, -F {name}=@path", f"/{name}"
                        )
                return await call_endpoint(request)

        return handle if self.body_field else call_endpoint
