package deliveries

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Template is the template "many", whose webhooks take the deliveries of a Campaign. Its runs need no Pod.
const Template = `
kind: AgentWorkflowTemplate
metadata: {name: many}
spec:
  parameters: [{name: number}]
  webhooks:
  - name: github
    scheme: GitHub
    secretRef: {name: hook, key: secret}
    when: body.action == "opened" && body.issue.author_association == "MEMBER"
    inputsFrom: {number: body.issue.number}
  - name: gitlab
    scheme: GitLab
    secretRef: {name: hook, key: secret}
    when: body.object_attributes.action == "open"
    inputsFrom: {number: body.object_attributes.iid}
  - name: standard
    scheme: Standard
    secretRef: {name: hook, key: secret}
    when: body.type == "issue.opened"
    inputsFrom: {number: body.data.number}
  workflow:
    budget: {tokens: 1000}
    tasks: [{name: look, description: Look., human: true}]
---
` + SecretYAML

// Numbered returns a delivery to Template, and the name of its webhook. The schemes take turns.
func Numbered(number int) (d Delivery, webhook string) {
	switch number % 3 {
	case 0:
		return GitHub("issues", Payload("github-issues", "issue.number", number)), "github"
	case 1:
		return GitLab("Issue Hook", fmt.Sprint(number), Payload("gitlab-issue", "object_attributes.iid", number)), "gitlab"
	}
	body := fmt.Sprintf(`{"type": "issue.opened", "data": {"number": %d}}`, number)
	return Standard(fmt.Sprint("msg_", number), time.Now(), body), "standard"
}

// Campaign sends numbered deliveries to Template three times each. A sending that fails is tried until it is accepted.
type Campaign struct {
	Transport http.RoundTripper
	// URL ends in the template's name.
	URL            string
	Count, Senders int
	// Accepted counts the sendings that have got a 202, and Failed the tries that have not.
	Accepted, Failed atomic.Int64
}

// Run returns the name of each delivery's run, with the delivery's number. It expects every repeat to get that name.
// Two sendings of a delivery are under way together, and the third comes after all the others.
func (c *Campaign) Run(ctx context.Context) map[string]string {
	numbers := make(chan int, 3*c.Count)
	for number := range c.Count {
		numbers <- number
		numbers <- number
	}
	for number := range c.Count {
		numbers <- number
	}
	close(numbers)

	var mu sync.Mutex
	runs := map[string]string{}
	var senders sync.WaitGroup
	for range c.Senders {
		senders.Go(func() {
			defer GinkgoRecover()
			for number := range numbers {
				run := c.insist(ctx, number)
				mu.Lock()
				runs[run] = fmt.Sprint(number)
				mu.Unlock()
			}
		})
	}
	senders.Wait()
	Expect(runs).To(HaveLen(c.Count))
	return runs
}

func (c *Campaign) insist(ctx context.Context, number int) (run string) {
	Eventually(func() error {
		delivery, webhook := Numbered(number)
		answer, err := delivery.Send(ctx, c.Transport, c.URL+"/"+webhook)
		if err != nil || answer.Status != http.StatusAccepted {
			c.Failed.Add(1)
			return fmt.Errorf("delivery %d got %+v, %w", number, answer, err)
		}
		run = answer.Run
		return nil
	}).Should(Succeed())
	c.Accepted.Add(1)
	return run
}
