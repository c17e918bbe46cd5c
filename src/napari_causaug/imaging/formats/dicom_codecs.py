"""A pydicom decoder plugin on imagecodecs, which frees the interpreter, so that slices decode on all cores."""

import pydicom
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

_NAME = "causaug"
_CODECS = {
    uid.JPEG2000: "jpeg2k_decode",
    uid.JPEG2000Lossless: "jpeg2k_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
}


def is_available(syntax: str) -> bool:
    """pydicom's question to a plugin: whether it decodes this transfer syntax."""
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """One frame's pixels, little-endian, in as many bits as the header allocates."""
    import imagecodecs

    pixels = getattr(imagecodecs, _CODECS[runner.transfer_syntax])(encoded)
    return bytes(pixels.astype(f"<{pixels.dtype.kind}{runner.bits_allocated // 8}", copy=False).data)


def plugin_for(header: pydicom.Dataset) -> str:
    """Empty where pydicom's own choice is best: for colour, and for syntaxes that are rare or quick."""
    return _NAME if header.file_meta.TransferSyntaxUID in _CODECS and header.get("SamplesPerPixel") == 1 else ""


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(_NAME, (__name__, "decode_frame"))
