package bench

import (
	"context"
	"flag"
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/test/gitserver"
)

var (
	isolatedTasks = flag.Int("isolated-tasks", 50, "how many tasks change a file of the repository")
	isolatedFiles = flag.Int("isolated-files", 20000, "how many files that repository has")
)

var _ = It("isolated: tasks that each change one file of a large repository", func(ctx context.Context) {
	git := gitserver.Start(cluster.Host, fmt.Sprintf(`mkdir $(seq -f d%%g 0 199)
		for ((i = 0; i < %d; i++)); do printf 'line %%s of file '$i'\n' {1..50} >d$((i %% 200))/t$i; done
		git add .; git commit -qm Start; git repack -adq`, *isolatedFiles))
	git.Public.Store(true)
	s := cluster.Space(instant)

	// The last task fails unless every change has arrived.
	steps, last := independent(*isolatedTasks), step{name: "last"}
	for _, each := range steps {
		last.blockedBy = append(last.blockedBy, each.name)
	}
	spec := workflow(append(steps, last))
	spec.Workspace.Git = &v1alpha1.GitSource{URL: git.URL}
	spec.Agents[0].Command = []string{"sh", "-ec", fmt.Sprintf(`if [ $BELAY_TASK = last ]
		then [ $(git diff --name-only origin/main | wc -l) = %d ]
		else echo changed >>d$((${BELAY_TASK#t} %% 200))/$BELAY_TASK; fi`, *isolatedTasks)}

	seconds := func(isolated bool) float64 {
		spec.Workspace.Isolated = isolated
		took, _ := run(ctx, s, 1, spec)
		return took.Seconds()
	}
	shared := median(func() float64 { return seconds(false) })
	isolated := median(func() float64 { return seconds(true) })
	Expect(s.Model.Count()).To(BeZero())
	report(fmt.Sprintf("%d tasks change one of %d files each", *isolatedTasks, *isolatedFiles),
		"%.1f s isolated, %.1f s on a shared volume: %.2f times as long", isolated, shared, isolated/shared)
})
