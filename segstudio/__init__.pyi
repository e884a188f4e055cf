# The public names. lazy-loader parses this file at run time, and accepts only relative imports.
from .api.cutout import Cutout as Cutout
from .api.exports import export as export
from .api.exports import export_objects as export_objects
from .api.functions import features as features
from .api.functions import load_recipe as load_recipe
from .api.functions import score as score
from .api.functions import segment as segment
from .api.functions import train as train
from .api.images import open_image as open_image
from .api.images import read_header as read_header
from .api.project import open_project as open_project
from .api.samples import list_samples as list_samples
from .api.samples import open_sample as open_sample
from .api.slides import count_slide as count_slide
from .api.suggestions import find_similar_objects as find_similar_objects
from .core.errors import AnnotationError as AnnotationError
from .core.errors import ExportError as ExportError
from .core.errors import ImageError as ImageError
from .core.errors import ParameterError as ParameterError
from .core.errors import ProjectError as ProjectError
from .core.errors import SegStudioError as SegStudioError
from .core.image import Image as Image
from .core.pixel_size import PixelSize as PixelSize
from .engine.metrics.scores import Scores as Scores
from .engine.pipeline.segmentation import Segmentation as Segmentation
from .services.runs.steps import RangeClassifier as RangeClassifier
from .services.runs.steps import RangeFilter as RangeFilter
from .services.runs.steps import RegionLimit as RegionLimit
from .services.slide.slide_count import SlideCount as SlideCount

__version__: str
