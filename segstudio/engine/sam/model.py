"""The published Segment Anything model."""

from segstudio.engine.pretrained.model_spec import ModelFile, ModelSpec

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"

SAM_MODEL = ModelSpec(
    name="Segment Anything",
    repository="facebook/sam2.1-hiera-tiny",
    revision="de431c4043854a71d8101e17995dfe596bf101a5",
    files=(
        ModelFile(CONFIG_FILE, 5_695, "860aff9751b139d83a4ad7df1e5535416fded533e0ead02625edbefcb9953cce"),
        ModelFile(WEIGHTS_FILE, 155_908_064, "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7"),
    ),
    benefit="It selects most objects with one click.",
    licence="Apache 2.0",
)
