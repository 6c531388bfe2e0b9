// Package deliveries sends webhooks as GitHub, GitLab and Standard Webhooks senders do. Its payloads have the shapes
// that the forges document, with fewer fields.
package deliveries

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/tidwall/sjson"
)

// Secret suits every scheme. It is that of the Standard Webhooks test vector.
const Secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

// SecretYAML makes the Secret "hook", with Secret under the key "secret".
const SecretYAML = "{apiVersion: v1, kind: Secret, metadata: {name: hook}, stringData: {secret: " + Secret + "}}"

//go:embed testdata
var payloads embed.FS

// Payload returns one from testdata. changes are paths and their values in turn.
func Payload(name string, changes ...any) string {
	GinkgoHelper()
	body, err := payloads.ReadFile("testdata/" + name + ".json")
	Expect(err).NotTo(HaveOccurred())
	for change := range slices.Chunk(changes, 2) {
		body, err = sjson.SetBytes(body, change[0].(string), change[1])
		Expect(err).NotTo(HaveOccurred())
	}
	return string(body)
}

// Delivery is a request without its address.
type Delivery struct {
	Header map[string]string
	Body   string
}

// GitHub returns a signed delivery of an event.
func GitHub(event, body string) Delivery {
	mac := hmac.New(sha256.New, []byte(Secret))
	mac.Write([]byte(body))
	return Delivery{Body: body, Header: map[string]string{
		"User-Agent":          "GitHub-Hookshot/044aadd",
		"X-GitHub-Event":      event,
		"X-GitHub-Delivery":   rand.Text(),
		"X-Hub-Signature-256": fmt.Sprintf("sha256=%x", mac.Sum(nil)),
	}}
}

// GitLab returns a delivery of an event such as "Issue Hook". Its repeats have the same key.
func GitLab(event, key, body string) Delivery {
	return Delivery{Body: body, Header: map[string]string{
		"X-Gitlab-Event":        event,
		"X-Gitlab-Token":        Secret,
		"X-Gitlab-Event-UUID":   "event-" + key,
		"X-Gitlab-Webhook-UUID": rand.Text(),
		"Idempotency-Key":       key,
	}}
}

// Standard returns a delivery that was signed at the given time.
func Standard(id string, at time.Time, body string) Delivery {
	GinkgoHelper()
	signer, err := standardwebhooks.NewWebhook(Secret)
	Expect(err).NotTo(HaveOccurred())
	signature, err := signer.Sign(id, at, []byte(body))
	Expect(err).NotTo(HaveOccurred())
	return Delivery{Body: body, Header: map[string]string{
		"webhook-id": id, "webhook-timestamp": fmt.Sprint(at.Unix()), "webhook-signature": signature,
	}}
}

// Bearer returns a delivery with the token.
func Bearer(body string) Delivery {
	return Delivery{Body: body, Header: map[string]string{"Authorization": "Bearer " + Secret}}
}

// Answer is what Belay says to a delivery.
type Answer struct {
	Status               int
	Result, Run, Message string
}

// Direct keeps a connection for each of many senders, and knows no proxy.
var Direct = &http.Transport{MaxIdleConnsPerHost: 64}

// Send posts the delivery, and waits for an answer for as long as a forge would.
func (d Delivery) Send(ctx context.Context, transport http.RoundTripper, url string) (Answer, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(d.Body))
	if err != nil {
		return Answer{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range d.Header {
		request.Header.Set(name, value)
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	answer := Answer{Status: response.StatusCode}
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer, err
}
