import ij.ImagePlus;
import ij.io.FileSaver;
import ij.measure.Calibration;
import ij.process.ByteProcessor;
import ij.process.ImageProcessor;
import ij.process.ShortProcessor;

/** Saves a ramp with each of ImageJ's calibrations in the directory arguments[0], and prints its calibrated values. */
public class ImageJCalibrations {
    public static void main(String[] arguments) {
        for (String variant : new String[] {"plain", "inverted", "clipped", "deep"}) {
            for (int function : new int[] {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 21}) {
                ImageProcessor pixels = variant.equals("deep") ? new ShortProcessor(16, 16) : new ByteProcessor(16, 16);
                for (int index = 0; index < 256; index++) pixels.set(index, variant.equals("deep") ? 2 * index : index);
                if (variant.equals("inverted")) pixels.invertLut();
                ImagePlus image = new ImagePlus("", pixels);
                Calibration calibration = image.getCalibration();
                double[] coefficients = {variant.equals("clipped") ? -20 : 2, 0.15, 3, 70, 0.001};
                calibration.setFunction(function, coefficients, "unit", variant.equals("clipped"));
                String path = arguments[0] + "/" + variant + function + ".tif";
                new FileSaver(image).saveAsTiff(path);
                Calibration reopened = new ImagePlus(path).getCalibration();
                StringBuilder line = new StringBuilder(path).append("\t");
                for (int index = 0; index < 256; index++) line.append(" ").append(reopened.getCValue(pixels.get(index)));
                System.out.println(line);
            }
        }
    }
}
