package modelproxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
	"belay.dev/belay/test/postgres"
	"belay.dev/belay/test/scripted"
)

// BenchmarkOverhead reports the median time that the proxy adds to the first and to the last byte of a stream.
func BenchmarkOverhead(b *testing.B) {
	for _, kib := range []int{4, 400} {
		b.Run(fmt.Sprintf("prompt=%dKiB", kib), func(b *testing.B) {
			provider := scripted.Start(scripted.Always(scripted.Say("Hello.")), scripted.Options{ForgetContent: true})
			b.Cleanup(provider.Close)
			g := newGateway(b, openSQLite(b), provider, scripted.Anthropic)
			body := g.body(true, strings.Repeat(`a line of words\n`, kib<<10/17))
			var direct, proxied timings
			for i := 0; b.Loop(); i++ {
				direct.call(b, provider.URL, "", body)
				proxied.call(b, g.url, fmt.Sprint(i), body)
			}
			b.ReportMetric(medianMillis(proxied.first)-medianMillis(direct.first), "added-ms-first-byte")
			b.ReportMetric(medianMillis(proxied.last)-medianMillis(direct.last), "added-ms-last-byte")
		})
	}
}

type timings struct{ first, last []time.Duration }

func (t *timings) call(b *testing.B, url, key, body string) {
	req, err := http.NewRequestWithContext(b.Context(), http.MethodPost, url+"/v1/messages", strings.NewReader(body))
	if err != nil {
		b.Fatal(err)
	}
	req.Header = http.Header{protocol.HeaderCall: {key}, "Anthropic-Version": {"2023-06-01"}}
	start := time.Now()
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		b.Fatal(err)
	}
	defer resp.Body.Close()
	_, _ = io.CopyN(io.Discard, resp.Body, 1)
	t.first = append(t.first, time.Since(start))
	if _, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK {
		b.Fatal(resp.Status, err)
	}
	t.last = append(t.last, time.Since(start))
}

func medianMillis(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// BenchmarkSharedLimit has 100 callers make 8 calls each, all at once, and reports the share of the limit used.
func BenchmarkSharedLimit(b *testing.B) {
	const perMinute = 6000
	for b.Loop() {
		provider := scripted.Start(scripted.Always(scripted.Say("Hello.")), scripted.Options{RequestsPerMinute: perMinute})
		b.Cleanup(provider.Close)
		g := newGateway(b, openSQLite(b), provider, scripted.Anthropic)
		g.model.Spec.Limits.RequestsPerMinute = perMinute
		var callers sync.WaitGroup
		for caller := range 100 {
			callers.Go(func() {
				for turn := range 8 {
					g.ask(b.Context(), fmt.Sprint(caller, "-", turn)).whole()
				}
			})
		}
		callers.Wait()
		calls := provider.Calls()
		if len(calls) != 800 || len(provider.Refusals()) > 0 {
			b.Fatalf("%d calls, of which these were refused: %v", len(calls), provider.Refusals())
		}
		b.ReportMetric(100*799/calls[799].Start.Sub(calls[0].Start).Minutes()/perMinute, "%-of-limit")
	}
}

// BenchmarkBudget has 100 callers make 8 calls each, all at once: without budgets, and under a workflow's and an
// AgentModel's that both have room.
func BenchmarkBudget(b *testing.B) {
	ample := v1alpha1.Budget{Tokens: 1 << 50}
	budgets := map[string][]journal.Budget{"none": nil, "ample": {scopeBudget(ample), modelBudget(ample)}}
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		for _, name := range []string{"none", "ample"} {
			b.Run(database+"/budgets="+name, func(b *testing.B) {
				reply := scripted.Reply{Text: "Hello.", Delay: 200 * time.Millisecond}
				provider := scripted.Start(scripted.Always(reply), scripted.Options{ForgetContent: true})
				b.Cleanup(provider.Close)
				g := newGateway(b, openJournal(b, database), provider, scripted.Anthropic)
				g.limitTo(budgets[name]...)
				for i := 0; b.Loop(); i++ {
					var callers sync.WaitGroup
					for caller := range 100 {
						callers.Go(func() {
							for turn := range 8 {
								if a := g.ask(b.Context(), fmt.Sprint(i, caller, turn)).whole(); a.Status != http.StatusOK {
									b.Error(a.Status, a.Text())
								}
							}
						})
					}
					callers.Wait()
				}
			})
		}
	}
}

func openJournal(b *testing.B, database string) *journal.Journal {
	if database == "SQLite" {
		return openSQLite(b)
	}
	server, err := postgres.New(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = server.Close(context.Background()) })
	url, err := server.NewDatabase(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	j, err := journal.OpenPostgres(b.Context(), url)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = j.Close() })
	return j
}
