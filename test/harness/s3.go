package harness

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// The bucket of StartS3, and the only keys that it takes.
const (
	S3Bucket = "journals"
	S3KeyID  = "belay"
	S3Secret = "s3-secret-5b1f0c7e"
)

// StartS3 runs SeaweedFS on loopback until the spec or the ordered container ends.
func StartS3() (*url.URL, *minio.Client) {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.WriteFile(filepath.Join(dir, "s3.json"), fmt.Appendf(nil,
		`{"identities": [{"name": "belay", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "Write", "List"]}]}`,
		S3KeyID, S3Secret), 0o600)).To(Succeed())
	args := strings.Fields(`server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=16
		-volume.max=32 -volume.minFreeSpace=0 -filer.localSocket=filer.sock -s3 -s3.config=s3.json -s3.localSocket=s3.sock -s3.port.iceberg=0`)
	address := &url.URL{Scheme: "http"}
	var held []net.Listener
	for port := range strings.FieldsSeq("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port.grpc s3.port") {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		Expect(err).NotTo(HaveOccurred())
		held, address.Host = append(held, listener), listener.Addr().String()
		args = append(args, "-"+port+"="+address.Port())
	}
	for _, listener := range held {
		Expect(listener.Close()).To(Succeed())
	}
	weed := exec.Command(Root("bin/weed"), args...)
	weed.Dir, weed.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	Expect(weed.Start()).To(Succeed(), "make test installs SeaweedFS")
	DeferCleanup(func() {
		_ = weed.Process.Kill()
		_ = weed.Wait()
	})

	s3, err := minio.New(address.Host, &minio.Options{Creds: credentials.NewStaticV4(S3KeyID, S3Secret, ""), MaxRetries: 1})
	Expect(err).NotTo(HaveOccurred())
	ctx := context.Background()
	Eventually(func() error { return s3.MakeBucket(ctx, S3Bucket, minio.MakeBucketOptions{}) }).Should(Succeed())
	// Its volume server joins later than its S3 gateway.
	Eventually(func() error {
		_, err := s3.PutObject(ctx, S3Bucket, "ready", strings.NewReader("yes"), 3, minio.PutObjectOptions{})
		return err
	}).Should(Succeed())
	return address, s3
}
