"""Writers of small video, DICOM and microscope files."""

import struct
from pathlib import Path

import cv2
import numpy as np

VIDEO_DIRECTORY = Path(__file__).parents[2] / "fixtures/video"
PLANTED_NAME = "Roswitha"
CZI_STEPS = {"X": 5e-7, "Y": 5e-7, "Z": 2e-6}
STACK = np.random.default_rng(0).integers(0, 4096, (3, 2, 24, 32), np.uint16)


def write_video(path, frames, codec):
    """Write the RGB or 16-bit grey `frames` at 25 frames a second, and return `path`."""
    is_grey = frames.ndim == 3
    options = [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U, cv2.VIDEOWRITER_PROP_IS_COLOR, 0] if is_grey else []
    size = frames.shape[2], frames.shape[1]
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 25, size, options)
    for frame in frames:
        writer.write(frame if is_grey else np.ascontiguousarray(frame[..., ::-1]))
    writer.release()
    return path


def write_dicom(path, pixels, position=None, transfer_syntax=None, encode=None, **attributes):
    """Write `pixels` as CT with a patient's name, at the height `position`. `encode` compresses a frame."""
    import pydicom

    dataset = pydicom.Dataset()
    dataset.file_meta = pydicom.dataset.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = pydicom.uid.CTImageStorage, "1.2.3.4"
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.Modality = "1.2", "1.2.3", "CT"
    dataset.PatientName = dataset.SeriesDescription = PLANTED_NAME
    is_rgb = pixels.shape[-1] == 3
    dataset.set_pixel_data(pixels, "RGB" if is_rgb else "MONOCHROME2", 8 * pixels.itemsize, generate_instance_uid=False)
    if position is not None:
        dataset.ImagePositionPatient, dataset.ImageOrientationPatient = [5, 7, position], [1, 0, 0, 0, 1, 0]
    if encode:
        frames = pixels if pixels.ndim - is_rgb == 3 else [pixels]
        dataset.PixelData = pydicom.encaps.encapsulate([encode(frame) for frame in frames])
        dataset.file_meta.TransferSyntaxUID = transfer_syntax
        dataset["PixelData"].VR = "OB"
    dataset.update(attributes)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_czi(path, subblocks, channel_names=()):
    """Write grey 16-bit `subblocks`, each (pixels, the start along each axis, the full size if it is a pyramid's)."""

    def encode_segment(name, content):
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    channels = "".join(f'<Channel Id="Channel:{index}" Name="{name}"/>' for index, name in enumerate(channel_names))
    distances = "".join(f'<Distance Id="{axis}"><Value>{value}</Value></Distance>' for axis, value in CZI_STEPS.items())
    xml = (
        f"<ImageDocument><Metadata><Information><User>{PLANTED_NAME}</User><Image><Dimensions><Channels>{channels}"
        f"</Channels></Dimensions></Image></Information><Scaling><Items>{distances}</Items></Scaling></Metadata>"
        "</ImageDocument>"
    ).encode()
    header_size = 32 + 80
    body, entries = encode_segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml), b""
    for pixels, starts, full_shape in subblocks:
        sizes = dict(zip("YX", zip(full_shape or pixels.shape, pixels.shape, strict=True), strict=True))
        starts = {"X": 0, "Y": 0, **starts}
        entry = struct.pack("<2siqiiB5xi", b"DV", 1, header_size + len(body), 0, 0, bool(full_shape), len(starts))
        for axis, start in starts.items():
            size, stored_size = sizes.get(axis, (1, 1))
            entry += struct.pack("<4siifi", axis.encode(), start, size, 0, stored_size)
        entries += entry
        content = struct.pack("<iiq", 0, 0, pixels.nbytes) + entry.ljust(240, b"\0") + pixels.tobytes()
        body += encode_segment(b"ZISRAWSUBBLOCK", content)
    header = struct.pack("<ii40xiqqiq", 1, 0, 0, header_size + len(body), header_size, 0, 0)
    directory = encode_segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(subblocks)) + entries)
    path.write_bytes(encode_segment(b"ZISRAWFILE", header) + body + directory)
    return path


def write_lif(path, stacks):
    """Write the 12-bit (Z, C, Y, X) arrays `stacks`, by name, with pixels of 0.5 µm and slices 2 µm apart."""
    elements, blocks = "", b""
    for name, stack in stacks.items():
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="12" NameOfMeasuredQuantity="" Min="0" '
            f'Max="4095" Unit="" LUTName="Gray" IsLUTInverted="0" BytesInc="{index * stack.strides[1]}" BitInc="0"/>'
            for index in range(stack.shape[1])
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{dimension_id}" NumberOfElements="{stack.shape[axis]}" Origin="0" Unit="m" '
            f'Length="{step * (stack.shape[axis] - 1)}" BytesInc="{stack.strides[axis]}" BitInc="0"/>'
            for dimension_id, axis, step in ((1, 3, 5e-7), (2, 2, 5e-7), (3, 0, 2e-6))
        )
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels><Dimensions>'
            f'{dimensions}</Dimensions></ImageDescription></Image></Data><Memory Size="{stack.nbytes}" '
            f'MemoryBlockID="{name}"/></Element>'
        )
        blocks += struct.pack("<IIBQBI", 0x70, 0, 0x2A, stack.nbytes, 0x2A, len(name))
        blocks += name.encode("utf-16-le") + stack.tobytes()
    xml = (
        f'<LMSDataContainerHeader Version="2"><Element Name="{PLANTED_NAME}"><Children>{elements}</Children></Element>'
        "</LMSDataContainerHeader>"
    )
    path.write_bytes(struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le") + blocks)
    return path


def write_nd2(path, frames, channel_names):
    """Write the 16-bit (Z, Y, X, components) `frames`, with pixels of 0.5 µm and slices 2 µm apart."""

    def encode_value(name, value):
        type_code = {bool: 1, int: 2, float: 6, str: 8, dict: 11}[type(value)]
        header = bytes([type_code, len(name) + 1]) + f"{name}\0".encode("utf-16-le")
        if isinstance(value, dict):
            items = b"".join(encode_value(*item) for item in value.items())
            return (
                header + struct.pack("<IQ", len(value), len(header) + 12 + len(items)) + items + bytes(8 * len(value))
            )
        if isinstance(value, str):
            return header + f"{value}\0".encode("utf-16-le")
        return header + struct.pack({bool: "<?", int: "<i", float: "<d"}[type(value)], value)

    def encode_chunk(name, content, name_size):
        return struct.pack("<IIQ", 0x0ABECEDA, name_size, len(content)) + name.ljust(name_size, b"\0") + content

    count, height, width, component_count = frames.shape
    attributes = {"uiWidth": width, "uiWidthBytes": frames.strides[1], "uiHeight": height, "uiComp": component_count}
    attributes |= {"uiBpcInMemory": 16, "uiBpcSignificant": 12, "uiSequenceCount": count}
    planes = {
        f"a{index}": {
            "sDescription": name,
            "uiCompCount": component_count // len(channel_names),
            "pFluorescentProbe": {"m_uiColor": 0},
        }
        for index, name in enumerate(channel_names)
    }
    picture = {"bCalibrated": True, "dCalibration": 0.5, "wsObjectiveName": PLANTED_NAME}
    picture["sPicturePlanes"] = {"uiCount": len(planes), "sPlaneNew": planes}
    loop = {"uiCount": count, "dZStep": 2.0, "dZLow": 0.0, "dZHigh": 2.0 * (count - 1), "dZHome": 0.0, "iType": 2}
    chunks = {
        b"ImageAttributesLV!": encode_value("SLxImageAttributes", attributes),
        b"ImageMetadataSeqLV|0!": encode_value("SLxPictureMetadata", picture),
        b"ImageMetadataLV!": encode_value("SLxExperiment", {"eType": 4, "uLoopPars": loop}),
        **{b"ImageDataSeq|%d!" % index: bytes(8) + frame.tobytes() for index, frame in enumerate(frames)},
    }
    data, chunk_map = encode_chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0"), 32), b""
    for name, content in chunks.items():
        chunk_map += name + struct.pack("<QQ", len(data), len(content))
        data += encode_chunk(name, content, 4072 if name.startswith(b"ImageData") else 32)
    chunk_map += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    path.write_bytes(data + encode_chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", chunk_map, 32))
    return path


def write_stack(directory, suffix):
    """Write STACK in `directory`, in the format of `suffix`, and return its path. DICOM holds only one channel."""
    path = directory / f"stack{suffix}"
    if suffix == ".czi":
        subblocks = [(STACK[z, c], {"Z": z, "C": c}, None) for z, c in np.ndindex(STACK.shape[:2])]
        return write_czi(path, subblocks, ("DAPI", "GFP"))
    if suffix == ".nd2":
        return write_nd2(path, STACK.transpose(0, 2, 3, 1).copy(), ("DAPI", "GFP"))
    return write_lif(path, {"cells": STACK}) if suffix == ".lif" else write_dicom(path, STACK[:, 0].copy())
