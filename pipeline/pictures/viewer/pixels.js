// Painting pixel by pixel, which is far quicker than a shape for each of a million cells.

const scratch = document.createElement("canvas");
let image = null;

/** Of a mark, as page.css has it: #rrggbb. */
export const colourOf = (mark) => getComputedStyle(document.documentElement).getPropertyValue(`--${mark}`).trim();

/** Red, green and blue as one pixel of an image. */
export const pixelOf = (colour, opacity = 1) =>
  new Uint32Array(Uint8ClampedArray.of(...colour, 255 * opacity).buffer)[0];

export function markPixel(mark, opacity) {
  const channels = colourOf(mark).match(/\w\w/g);
  return pixelOf(
    channels.map((digits) => Number.parseInt(digits, 16)),
    opacity,
  );
}

/** The mean of two pixels, all four bytes at once. */
export const halfway = (one, other) => (one & other) + (((one ^ other) & 0xfefefefe) >>> 1);

/** A clear image, filled by `fill(pixels)`, is drawn over the whole view with one pixel to a CSS pixel. */
export function drawPixels(pen, { width, height }, fill) {
  if (image?.width !== width || image.height !== height) {
    image = new ImageData(width, height);
    Object.assign(scratch, { width, height });
  }
  fill(new Uint32Array(image.data.buffer).fill(0));
  scratch.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  pen.drawImage(scratch, 0, 0);
}
