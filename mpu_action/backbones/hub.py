"""Pretrained files from Hugging Face. Once one is on this machine, the hub is not asked again."""

from pathlib import Path

from mpu_action.backbones.presets import DINOV2, XCLIP
from mpu_action.errors import InputError
from mpu_action.progress import LOGGER

# A preset must stay the same network, whatever its owner uploads later.
_REVISIONS = {
    DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    XCLIP: "a2e27a78a2b5d802e894b8a1ef14f3a8ce490963",
}


def download(name: str, *file_names: str) -> Path:
    """The first of these files that the model has. A large download is announced with its size."""
    import huggingface_hub as hub

    revision, failure = _REVISIONS.get(name), Exception()
    try:
        for file_name in file_names:
            if isinstance(cached := hub.try_to_load_from_cache(name, file_name, revision=revision), str):
                return Path(cached)
        for file_name in file_names:
            try:
                size = hub.get_hf_file_metadata(hub.hf_hub_url(name, file_name, revision=revision)).size or 0
            except hub.errors.HfHubHTTPError as error:
                if error.response.status_code != 404:  # a mirror sends no more than this for an absent file
                    raise
                failure = error
                continue
            if size >= 10**7:
                LOGGER.info(f"Downloading {name} from Hugging Face, once: {size / 1e6:,.0f} MB.")
            return Path(hub.hf_hub_download(name, file_name, revision=revision))
    except Exception as error:  # the hub, the network and the disk each have their own
        failure = error
    raise no_weights(name, failure)


def no_weights(name: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0]
    return InputError(f"cannot get the pretrained weights of {name} from Hugging Face: {cause}")
