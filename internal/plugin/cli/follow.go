package cli

import (
	"cmp"
	"context"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/plugin/kubeclient"
	"belay.dev/belay/internal/plugin/viewmodel"
	"belay.dev/belay/internal/statelog"
)

// follow shows an overview until the work ends, and returns the last one. A terminal gets one picture that changes,
// and anything else a line for each change. It stops early at a version of the root that check refuses.
func follow(ctx context.Context, c *kubeclient.Client, root client.Object, s *screen,
	check func(client.Object) error) (*viewmodel.Overview, error) {
	show := changePrinter(s)
	erase := func() {}
	if s.terminal != nil {
		f := &frame{screen: s}
		show = f.draw
		erase = f.erase
	}

	showEvidence := evidenceShower(ctx, c, s, erase)

	// The mutex guards last, activities and the screen. A terminal is also drawn every second, so that its times
	// and activities advance.
	var mutex sync.Mutex
	var last *viewmodel.Overview
	var activities []livetext.Activity
	redraw := func(ctx context.Context) {
		mutex.Lock()
		asked := last
		mutex.Unlock()
		if asked == nil || s.terminal == nil {
			return
		}
		// The manager is asked without the mutex, so that it holds up no change if it is down.
		fresh := c.Activities(ctx, asked)
		mutex.Lock()
		defer mutex.Unlock()
		activities = fresh
		last.SetActivities(activities)
		show(last)
		_ = s.Flush() // The next change reports a failure.
	}
	redrawing, stopRedrawing := context.WithCancel(ctx)
	var redraws sync.WaitGroup
	redraws.Go(func() { wait.UntilWithContext(redrawing, redraw, time.Second) })

	err := c.Watch(ctx, root, kubeclient.Brief, func(overview *viewmodel.Overview) (bool, error) {
		if err := check(overview.Root); err != nil {
			return false, err
		}
		mutex.Lock()
		defer mutex.Unlock()
		overview.SetActivities(activities)
		last = overview
		if !overview.Over() {
			showEvidence(overview)
			show(overview)
		}
		return overview.Over(), s.Flush()
	})
	stopRedrawing()
	redraws.Wait()
	if err == nil {
		erase()
		printOverview(s, last, time.Now(), 0)
	}
	return last, cmp.Or(err, s.Flush())
}

// frame is a picture on a terminal that is drawn over.
type frame struct {
	*screen
	lines int
}

func (f *frame) erase() {
	if f.lines > 0 {
		f.control(strconv.Itoa(f.lines) + "F") // Move the cursor up to the first line.
		f.control("J")                         // Clear all below it.
		f.lines = 0
	}
}

func (f *frame) draw(overview *viewmodel.Overview) {
	f.erase()
	f.control("?7l") // Turn wrapping off, since a line that wrapped would not be counted.
	f.lines = printOverview(f.screen, overview, time.Now(), f.height()-1)
	f.control("?7h")
}

// changePrinter returns a function that prints a line for each object whose phase, reason or message has changed.
func changePrinter(s *screen) func(*viewmodel.Overview) {
	seen := map[string]statelog.Status{}
	note := func(now viewmodel.Summary) {
		if now.Name != "" && !now.Stale && seen[now.Ref()] != now.Status {
			seen[now.Ref()] = now.Status
			state := flatten.Replace(viewmodel.Describe(now.Status))
			s.printf(plain, "%s  %s  %s\n", time.Now().Format(time.TimeOnly), now.Ref(), state)
		}
	}
	return func(overview *viewmodel.Overview) {
		for _, task := range overview.Tasks {
			for _, round := range task.Rounds {
				note(round.Summary)
			}
		}
		note(overview.Summary)
	}
}
