import ij.ImagePlus;
import ij.gui.*;
import ij.io.*;
import ij.process.*;
import java.io.*;
import java.nio.file.*;
import java.util.*;
import java.util.zip.*;

/**
 * Saves random ImageJ ROIs of each type in DIRECTORY, then prints the pixels that ImageJ decodes from them and from
 * each FILE. Arguments: DIRECTORY WIDTH HEIGHT FILE...
 */
public class ImageJConsumer {
    static final Random random = new Random(1);
    static int width, height;

    public static void main(String[] arguments) throws IOException {
        width = Integer.parseInt(arguments[1]);
        height = Integer.parseInt(arguments[2]);
        List<String> files = new ArrayList<>(List.of(arguments).subList(3, arguments.length));
        for (String roiType : new String[] {
            "rectangle", "subpixel-rectangle", "rounded", "oval", "subpixel-oval", "polygon", "subpixel-polygon",
            "half-pixel-polygon", "spline", "ellipse", "rotated", "composite", "curved-composite"
        }) {
            files.add(Path.of(arguments[0], roiType + "_rois.zip").toString());
            try (var zip = new ZipOutputStream(new FileOutputStream(files.get(files.size() - 1)))) {
                for (int index = 0; index < 20; index++) {
                    zip.putNextEntry(new ZipEntry(index + ".roi"));
                    zip.write(RoiEncoder.saveAsByteArray(createRoi(roiType)));
                }
            }
        }
        for (String file : files) {
            if (file.endsWith(".zip")) printRois(file);
            else printLabels(file);
        }
    }

    static Roi createRoi(String roiType) {
        double x = random.nextDouble() * width / 2 - 2, y = random.nextDouble() * height / 2 - 2;
        double roiWidth = 8 + random.nextDouble() * width / 2;
        double roiHeight = 8 + random.nextDouble() * height / 2;
        Roi rectangle = new Roi((int) x, (int) y, (int) roiWidth, (int) roiHeight);
        switch (roiType) {
            case "rectangle": return rectangle;
            case "subpixel-rectangle": return new Roi(x, y, roiWidth, roiHeight);
            case "rounded":
                return new Roi((int) x, (int) y, (int) roiWidth, (int) roiHeight, 2 + random.nextInt(20));
            case "oval": return new OvalRoi((int) x, (int) y, (int) roiWidth, (int) roiHeight);
            case "subpixel-oval": return new OvalRoi(x, y, roiWidth, roiHeight);
            case "polygon": return new PolygonRoi(createPolygonRoi(1).getPolygon(), Roi.POLYGON);
            case "subpixel-polygon": return createPolygonRoi(1000);
            case "half-pixel-polygon": return createPolygonRoi(2);
            case "spline":
                PolygonRoi spline = createPolygonRoi(1000);
                spline.fitSpline();
                return spline;
            case "ellipse": return new EllipseRoi(x, y, x + roiWidth, y + roiHeight, 0.6);
            case "rotated": return new RotatedRectRoi(x, y, x + roiWidth, y + roiHeight, 7.3);
            case "composite": return new ShapeRoi(rectangle).xor(new ShapeRoi(createRoi("polygon")));
            default: return new ShapeRoi(createRoi("rounded")).xor(new ShapeRoi(createRoi("oval")));
        }
    }

    static PolygonRoi createPolygonRoi(int stepsPerPixel) {
        FloatPolygon vertices = new FloatPolygon();
        for (int vertex = 0; vertex < 6; vertex++) vertices.addPoint(
            random.nextInt((width + 4) * stepsPerPixel) / (double) stepsPerPixel - 2,
            random.nextInt((height + 4) * stepsPerPixel) / (double) stepsPerPixel - 2);
        return new PolygonRoi(vertices, Roi.POLYGON);
    }

    /** Prints each ROI in the zip {@code file}, decoded as by the ROI Manager, which cannot run headless. */
    static void printRois(String file) throws IOException {
        try (var zip = new ZipInputStream(new FileInputStream(file))) {
            for (ZipEntry entry; (entry = zip.getNextEntry()) != null; ) {
                Roi roi = new RoiDecoder(zip.readAllBytes(), entry.getName()).getRoi();
                ImageProcessor pixels = new ByteProcessor(width, height);
                pixels.setValue(1);
                pixels.fill(roi);
                printPixels(file, roi.getName(), pixels);
            }
        }
    }

    static void printLabels(String file) {
        ImagePlus image = new Opener().openImage(file);
        var calibration = image.getCalibration();
        String pixelSize = calibration.pixelWidth + " " + calibration.pixelHeight + " " + calibration.getUnit();
        printPixels(file, pixelSize, image.getProcessor());
    }

    static void printPixels(String file, String text, ImageProcessor pixels) {
        StringBuilder line = new StringBuilder(file + "\t" + text + "\t");
        for (int index = 0; index < pixels.getPixelCount(); index++) {
            line.append((int) pixels.getf(index)).append(' ');
        }
        System.out.println(line);
    }
}
