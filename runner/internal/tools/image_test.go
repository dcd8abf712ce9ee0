package tools

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"strings"
	"testing"
)

var red = color.RGBA{R: 255, A: 255}

// cornered returns a white picture whose top left quarter is red.
func cornered(width, height int) *image.RGBA {
	picture := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(picture, picture.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(picture, image.Rect(0, 0, width/2, height/2), image.NewUniform(red), image.Point{}, draw.Src)
	return picture
}

func encoded(t testing.TB, format string, picture image.Image) string {
	var file strings.Builder
	switch format {
	case "PNG":
		must(t, png.Encode(&file, picture))
	case "JPEG":
		must(t, jpeg.Encode(&file, picture, nil))
	case "GIF":
		must(t, gif.Encode(&file, picture, nil))
	}
	return file.String()
}

// redWebP returns a lossless WebP file of one colour, in which each prefix code has a single symbol.
func redWebP(width, height int) string {
	stream, used := make([]byte, 16), 0
	put := func(value, bits int) {
		for i := range bits {
			stream[used/8] |= byte(value>>i&1) << (used % 8)
			used++
		}
	}
	put(0x2f, 8)
	put(width-1, 14)
	put(height-1, 14)
	put(0, 7)                                         // alpha, version, and no transform, cache or meta codes
	for _, symbol := range []int{0, 255, 0, 255, 0} { // green, red, blue, alpha, distance
		put(0b101, 3)
		put(symbol, 8)
	}
	return "RIFF\x1c\x00\x00\x00WEBPVP8L\x10\x00\x00\x00" + string(stream)
}

// wantImage checks the size of what a model is sent, and that the quarter at that corner is red.
func wantImage(t *testing.T, got Image, size, corner image.Point) {
	t.Helper()
	picture, format, err := image.Decode(strings.NewReader(string(got)))
	must(t, err)
	r, g, _, _ := picture.At(size.X/4+corner.X*size.X/2, size.Y/4+corner.Y*size.Y/2).RGBA()
	if picture.Bounds().Size() != size || r < 0xe000 || g > 0x2000 || got.MediaType() != "image/"+format {
		t.Errorf("got a %s of %v, with red %x and green %x at %v", format, picture.Bounds().Size(), r, g, corner)
	}
}

func TestImagesAreDecodedAndScaledDown(t *testing.T) {
	for from, to := range map[image.Point]image.Point{{40, 20}: {40, 20}, {3136, 80}: {1568, 40}, {9, 2000}: {7, 1568}} {
		for _, format := range []string{"PNG", "JPEG", "GIF", "WebP"} {
			file := encoded(t, format, cornered(from.X, from.Y))
			if format == "WebP" {
				file = redWebP(from.X, from.Y)
			} else if format == "JPEG" && from.X < 16 { // JPEG blurs colours over that many pixels.
				continue
			}
			output := newTree(t, "shot.txt", file).run("shot.txt", ReadArgs{})
			wantWords(t, output.Text, fmt.Sprintf("%s image of %d×%d", format, from.X, from.Y))
			wantImage(t, output.Image, to, image.Point{})
		}
	}
}

func TestAnImageOfNoiseStillFits(t *testing.T) {
	noise := image.NewNRGBA(image.Rect(0, 0, 700, 700))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	got := newTree(t, "f", encoded(t, "PNG", noise)).run("f", ReadArgs{}).Image
	if len(got) > maxImageBytes || got.MediaType() != "image/jpeg" {
		t.Errorf("got %d bytes of %q", len(got), got.MediaType())
	}
}

func TestPhotosAreTurnedUprightAndLoseTheirMetadata(t *testing.T) {
	photo := encoded(t, "JPEG", cornered(128, 64))
	for i, corner := range []image.Point{{0, 0}, {1, 0}, {1, 1}, {0, 1}, {0, 0}, {1, 0}, {1, 1}, {0, 1}} {
		exif := "Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(rune(i+1)) + "\x00\x00a place"
		file := photo[:2] + "\xff\xe1\x00" + string(rune(len(exif)+2)) + exif + photo[2:]
		got := newTree(t, "f", file).run("f", ReadArgs{}).Image
		wantImage(t, got, []image.Point{{128, 64}, {64, 128}}[i/4], corner)
		if strings.Contains(string(got), "a place") {
			t.Error("the metadata was sent")
		}
	}
}

func TestImagesPastTheLimitsOrDamaged(t *testing.T) {
	good := encoded(t, "PNG", cornered(8, 8))
	huge := []byte(good)
	copy(huge[16:], "\x00\x01\x00\x00\x00\x01\x00\x00")
	binary.BigEndian.PutUint32(huge[29:], crc32.ChecksumIEEE(huge[12:29]))
	w := newTree(t, "huge", string(huge), "cut", good[:50], "heavy", good+strings.Repeat("\x00", maxImageFileBytes), "text", "GIF89a is a format.\n")
	w.fails("huge", ReadArgs{}, "65536×65536 pixels")
	w.fails("cut", ReadArgs{}, "damaged PNG")
	w.fails("heavy", ReadArgs{}, "over 32 MiB")
	wantWords(t, w.run("text", ReadArgs{}).Text, "is a format")
	_, err := readReply(bytes.NewReader(encodeReply(Output{Image: "<svg>"}, nil)))
	wantError(t, err, "malformed")
}

func FuzzEXIFOrientation(f *testing.F) {
	f.Add([]byte("Exif\x00\x00II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if turned := upright(cornered(3, 2), exifOrientation(file)); len(turned.Pix) != 4*6 {
			t.Errorf("got %v", turned.Rect)
		}
	})
}
