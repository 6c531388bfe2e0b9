package media_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"regexp"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/pdfcpu/pdfcpu/pkg/pdfcpu"
	"github.com/pdfcpu/pdfcpu/pkg/pdfcpu/model"

	"belay.dev/belay/agent-runner/media"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/pictures"
)

func TestMedia(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Media")
}

var roomy = media.Wish{Tokens: 30000}

func prepared(content []byte, wish media.Wish) media.Piece {
	GinkgoHelper()
	piece, err := media.Prepare(context.Background(), content, wish)
	Expect(err).NotTo(HaveOccurred())
	Expect(media.TypeOf(piece.Content)).To(Equal(piece.Type))
	Expect(len(piece.Content)).To(BeNumerically("<=", media.MaxBytes))
	return piece
}

func refusal(content []byte, wish media.Wish) error {
	_, err := media.Prepare(context.Background(), content, wish)
	return err
}

func decoded(piece media.Piece) image.Image {
	GinkgoHelper()
	picture, _, err := image.Decode(bytes.NewReader(piece.Content))
	Expect(err).NotTo(HaveOccurred())
	return picture
}

var _ = Describe("An image", func() {
	It("is sent as it is if it is within the limits, and costs a token for each 28 pixels square", func() {
		screenshot := pictures.PNG(1920, 1080)
		Expect(prepared(screenshot, roomy)).To(And(HaveField("Content", screenshot), HaveField("Tokens", 69*39)))
	})

	DescribeTable("is scaled down", func(width, height, tokens int, want image.Point) {
		piece := prepared(pictures.PNG(width, height), media.Wish{Tokens: tokens})
		Expect(decoded(piece).Bounds().Size()).To(Equal(want))
		Expect(piece.About).To(ContainSubstring("shown at %d×%d", want.X, want.Y))
	},
		Entry("to 2,000 pixels", 9000, 90, 30000, image.Pt(2000, 20)),
		Entry("to the most tokens that are spent on one", 2000, 2000, 30000, image.Pt(1932, 1932)),
		Entry("to a small window", 1000, 1000, 100, image.Pt(280, 280)),
		Entry("to no less than a pixel", 1, 9000, 30000, image.Pt(1, 2000)),
	)

	It("keeps a thin line when it is scaled far down", func() {
		lined := image.NewGray(image.Rect(0, 0, 16000, 8))
		for y := range 8 {
			lined.SetGray(8001, y, color.Gray{Y: 255})
		}
		var file bytes.Buffer
		Expect(png.Encode(&file, lined)).To(Succeed())
		red, _, _, _ := decoded(prepared(file.Bytes(), roomy)).At(1000, 0).RGBA()
		Expect(red).To(BeNumerically(">", 0x1000))
	})

	It("becomes a JPEG if it is too long as a PNG, and a photo stays one", func() {
		Expect(prepared(pictures.Noise(1000, 1000), roomy).Type).To(Equal("image/jpeg"))
		var photo bytes.Buffer
		Expect(jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 3000, 30)), nil)).To(Succeed())
		Expect(prepared(photo.Bytes(), roomy).Type).To(Equal("image/jpeg"))
	})

	DescribeTable("is turned as its camera was held", func(orientation int, size, brightCorner image.Point) {
		stored := image.NewGray(image.Rect(0, 0, 64, 32))
		draw.Draw(stored, image.Rect(0, 0, 16, 16), image.White, image.Point{}, draw.Src)
		var photo bytes.Buffer
		Expect(jpeg.Encode(&photo, stored, nil)).To(Succeed())
		exif := fmt.Sprintf("\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01"+
			"\x01\x12\x00\x03\x00\x00\x00\x01\x00%c\x00\x00\x00\x00\x00\x00", orientation)
		piece := prepared(slices.Insert(photo.Bytes(), 2, []byte(exif)...), roomy)
		Expect(piece.About).To(Equal(fmt.Sprintf("an image of %d×%d pixels", size.X, size.Y)))
		Expect(decoded(piece).Bounds().Size()).To(Equal(size))
		red, _, _, _ := decoded(piece).At(brightCorner.X, brightCorner.Y).RGBA()
		Expect(red).To(BeNumerically(">", 0xe000))
	},
		Entry(nil, 1, image.Pt(64, 32), image.Pt(0, 0)),
		Entry(nil, 2, image.Pt(64, 32), image.Pt(63, 0)),
		Entry(nil, 3, image.Pt(64, 32), image.Pt(63, 31)),
		Entry(nil, 4, image.Pt(64, 32), image.Pt(0, 31)),
		Entry(nil, 5, image.Pt(32, 64), image.Pt(0, 0)),
		Entry(nil, 6, image.Pt(32, 64), image.Pt(31, 0)),
		Entry(nil, 7, image.Pt(32, 64), image.Pt(31, 63)),
		Entry(nil, 8, image.Pt(32, 64), image.Pt(0, 63)),
		Entry(nil, 9, image.Pt(64, 32), image.Pt(0, 0)),
	)

	It("becomes a PNG if it is a GIF or a WebP", func() {
		var file bytes.Buffer
		Expect(gif.Encode(&file, image.NewGray(image.Rect(0, 0, 30, 20)), nil)).To(Succeed())
		Expect(prepared(file.Bytes(), roomy).Type).To(Equal("image/png"))
		webp, err := base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
		Expect(err).NotTo(HaveOccurred())
		Expect(prepared(webp, roomy).Type).To(Equal("image/png"))
	})

	It("is refused if it is cut short, or claims more pixels than can be held", func() {
		whole := pictures.Noise(50, 50)
		Expect(refusal(whole[:len(whole)/2], roomy)).To(MatchError(ContainSubstring("damaged")))
		binary.BigEndian.PutUint32(whole[16:], 100_000)
		binary.BigEndian.PutUint32(whole[20:], 100_000)
		binary.BigEndian.PutUint32(whole[29:], crc32.ChecksumIEEE(whole[12:29]))
		Expect(refusal(whole, roomy)).To(MatchError(ContainSubstring("100000×100000 pixels")))
	})

	It("is not a text that starts like one", func() {
		Expect(media.TypeOf([]byte("GIF89a is a format.\n"))).To(BeEmpty())
	})
})

var _ = Describe("A PDF", func() {
	pagesOf := func(piece media.Piece) []string {
		return regexp.MustCompile(`Page \d+\)`).FindAllString(string(piece.Content), -1)
	}
	encrypted := func(password string) []byte {
		GinkgoHelper()
		config := model.NewStatelessConfiguration()
		config.Cmd, config.UserPW, config.OwnerPW = model.ENCRYPT, password, "owner"
		document, err := pdfcpu.Read(context.Background(), bytes.NewReader(pictures.PDF(1, 0)), config)
		Expect(err).NotTo(HaveOccurred())
		Expect(document.EnsurePageCount()).To(Succeed())
		var out bytes.Buffer
		document.Write.Writer = bufio.NewWriter(&out)
		Expect(pdfcpu.WriteContext(context.Background(), document)).To(Succeed())
		Expect(document.Write.Flush()).To(Succeed())
		Expect(out.String()).To(ContainSubstring("/Encrypt"))
		return out.Bytes()
	}

	It("gives the pages that are asked for and fit, and says how to read on", func() {
		piece := prepared(pictures.PDF(300, 0), media.Wish{Tokens: 2 * protocol.PageTokens, First: 150, Last: 200})
		Expect(pagesOf(piece)).To(ConsistOf("Page 150)", "Page 151)"))
		Expect(piece.About).To(Equal(`pages 150-151 of a PDF with 300; read on with pages "152-300"`))
		Expect(string(piece.Content)).To(ContainSubstring("Helvetica"))
		Expect(refusal(pictures.PDF(3, 0), media.Wish{First: 4})).To(MatchError("the PDF has only 3 pages"))
	})

	It("gives fewer pages where they are large", func() {
		Expect(prepared(pictures.PDF(4, 1<<20), roomy).Pages).To(Equal(2))
		Expect(refusal(pictures.PDF(1, 4<<20), roomy)).To(MatchError(ContainSubstring("make an image of it")))
	})

	It("is decrypted if that needs no password, and refused otherwise", func() {
		piece := prepared(encrypted(""), roomy)
		Expect(pagesOf(piece)).To(ConsistOf("Page 1)"))
		Expect(string(piece.Content)).NotTo(ContainSubstring("/Encrypt"))
		Expect(refusal(encrypted("secret"), roomy)).To(MatchError("the PDF needs a password"))
	})

	It("is refused if its pages are their own parents", func() {
		circle := regexp.MustCompile(`/Kids ?\[ ?\d`).ReplaceAllFunc(pictures.PDF(1, 0), func(kids []byte) []byte {
			return append(slices.Clone(kids[:len(kids)-1]), '2')
		})
		Expect(refusal(circle, roomy)).To(MatchError(ContainSubstring("damaged")))
	})

	It("is refused if it is damaged", func() {
		Expect(refusal([]byte("%PDF-1.4\nand no more"), roomy)).To(MatchError(ContainSubstring("damaged")))
	})
})
