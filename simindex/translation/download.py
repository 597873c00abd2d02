"""Download of a model's files from the Hugging Face hub."""

from collections.abc import Callable, Iterable
from pathlib import Path

from simindex.errors import ModelError

type ProgressCallback = Callable[[str, int, int | None], None]
"""Receives the description of a step, the amount that is complete, and the total if it is known."""

_CHUNK_BYTES = 1 << 20


def download_model_files(
    model_name: str, file_names: Iterable[str], output_directory: Path, on_progress: ProgressCallback
) -> None:
    """Download `file_names` of the hub's model `model_name` into `output_directory`. Raise ModelError on failure.

    The files are streamed past the hub client's cache, because they are not needed once the model is prepared. The
    client's settings apply, such as HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and HF_HUB_DOWNLOAD_TIMEOUT.
    """
    import httpx2
    from huggingface_hub import constants, get_session, get_token, hf_hub_url
    from huggingface_hub.errors import HFValidationError, OfflineModeIsEnabled

    headers = {"Authorization": f"Bearer {token}"} if (token := get_token()) else {}
    for file_name in file_names:
        try:
            url = hf_hub_url(model_name, file_name)
            timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
            with get_session().stream("GET", url, headers=headers, timeout=timeout, follow_redirects=True) as response:
                if not response.is_success:
                    reason = f"cannot download {file_name}: {url} returned HTTP status {response.status_code}"
                    raise ModelError(model_name, reason)
                total_bytes = int(response.headers.get("Content-Length", 0)) or None
                with (output_directory / file_name).open("wb") as file:
                    for chunk in response.iter_bytes(_CHUNK_BYTES):
                        file.write(chunk)
                        on_progress(f"Downloading {file_name}", response.num_bytes_downloaded, total_bytes)
        except HFValidationError:
            raise ModelError(model_name, "neither a directory nor the name of a Hugging Face model") from None
        except (httpx2.HTTPError, OfflineModeIsEnabled) as error:
            reason = (
                f"cannot download {file_name} ({error}). The first use needs the network: retry, set HF_ENDPOINT to a"
                " mirror, or set SIMINDEX_TRANSLATION_MODEL to a directory with the model's files"
            )
            raise ModelError(model_name, reason) from None
