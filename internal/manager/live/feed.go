package live

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	"belay.dev/belay/internal/livetext"
	"belay.dev/belay/internal/manager/journal"
	"belay.dev/belay/internal/protocol"
)

const (
	// readEvery is how often a feed reads the journal. A new draft has it read sooner, but not within readPause.
	readEvery = 250 * time.Millisecond
	readPause = 20 * time.Millisecond
	// framePause is the least time between two frames to one watcher. It grows by pausePerWatcher for each watcher
	// of the feed, so that a crowd costs the manager little more than a few do.
	framePause      = 10 * time.Millisecond
	pausePerWatcher = 2 * time.Millisecond
	// recentBytes bounds the records that a feed holds. recordBytes is the size of one without its data.
	recentBytes = 256 << 10
	recordBytes = 256
	// maxJobs is how many jobs a feed follows at a time. The rest of its board is for the agent's reply and result.
	maxJobs = livetext.MaxDrafts - 2
)

// feed is what all of one manager's watchers of a topic read.
type feed struct {
	topic Topic
	stop  context.CancelFunc
	// watchers is guarded by the Hub's mutex.
	watchers int
	// begun has a value when a draft has begun, which may follow records that the feed does not have.
	begun chan struct{}

	mu    sync.Mutex
	board livetext.Board
	// version is that of the feed's demand.
	version string
	// recent are the records that follow the record after, up to last.
	recent      []protocol.Record
	after, last int64
	// gone is true once the journal has lost the topic's records.
	gone bool
	// waiting has a channel for each watcher, which gets a value when there is news.
	waiting map[chan struct{}]bool
}

func newFeed(topic Topic, stop context.CancelFunc) *feed {
	return &feed{
		topic:   topic,
		stop:    stop,
		begun:   make(chan struct{}, 1),
		version: rand.Text(),
		waiting: map[chan struct{}]bool{},
	}
}

func (f *feed) demand() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.version
}

func (f *feed) add(piece livetext.Piece) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.board.Add(piece) {
		f.version = rand.Text()
		return
	}
	if piece.Offset == 0 && piece.Kind != livetext.Job {
		signal(f.begun)
	}
	f.wakeWatchers()
}

func (f *feed) wakeWatchers() {
	for news := range f.waiting {
		signal(news)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// follow reads the topic's new records and its jobs' output until ctx ends. After an error it tries again.
func (f *feed) follow(ctx context.Context, j *journal.Journal) {
	var open []journal.Job
	var last int64
	ticks := time.Tick(readEvery)
	for {
		records, id, err := j.Recent(ctx, f.topic.Scope, f.topic.Task, last, recentBytes)
		switch {
		case errors.Is(err, journal.ErrNotFound):
			f.end()
			return
		case err == nil && id != last:
			last = id
			f.addRecords(records, last)
		}
		pause(ctx, readPause)
		select {
		case <-ctx.Done():
			return
		case <-f.begun:
		case <-ticks:
			open = f.readJobs(ctx, j, open)
		}
	}
}

func (f *feed) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gone = true
	f.wakeWatchers()
}

// addRecords takes the records up to last. With none, they were too large, and each watcher reads them by itself.
func (f *feed) addRecords(records []protocol.Record, last int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.last = last
	if len(records) == 0 {
		f.recent, f.after = nil, last
	}
	f.recent = append(f.recent, records...)
	size := 0
	for i, record := range slices.Backward(f.recent) {
		size += recordBytes + len(record.Data)
		if size > recentBytes {
			f.recent, f.after = slices.Clone(f.recent[i+1:]), record.ID
			break
		}
	}
	f.wakeWatchers()
}

// readJobs makes drafts of the output that jobs have reported to the journal. It is given the jobs that were open
// the last time, and returns those that are now.
func (f *feed) readJobs(ctx context.Context, j *journal.Journal, were []journal.Job) []journal.Job {
	open, err := j.OpenJobsOf(ctx, f.topic.Scope, f.topic.Task, maxJobs)
	if err != nil {
		return were
	}
	for _, was := range were {
		if slices.ContainsFunc(open, func(job journal.Job) bool { return job.JobKey == was.JobKey }) {
			continue
		}
		job, err := j.Job(ctx, was.JobKey)
		if err == nil {
			f.add(pieceOf(job))
		}
	}
	for _, job := range open {
		f.add(pieceOf(job))
	}
	return open
}

func pieceOf(job journal.Job) livetext.Piece {
	return livetext.Piece{
		Kind:   livetext.Job,
		Name:   job.Object.Name,
		ID:     job.Run + "/" + job.ID,
		Offset: job.Dropped,
		Text:   job.Output,
		Oldest: true,
		Over:   job.Phase.Ended(),
	}
}

// position is how far one watcher has come.
type position struct {
	record int64
	drafts livetext.Position
}

// serve sends one watcher its frames. It holds nothing but the frame that is being sent.
func (f *feed) serve(ctx context.Context, send func(livetext.Frame) error) error {
	news := make(chan struct{}, 1)
	f.mu.Lock()
	f.waiting[news] = true
	f.mu.Unlock()
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.waiting, news)
	}()
	var at position
	keepAlive := time.Tick(livetext.KeepAlive)
	due := true
	for {
		frame, watchers, gone := f.next(&at)
		if gone {
			return journal.ErrNotFound
		}
		if due || frame.After > 0 || len(frame.Records)+len(frame.Pieces) > 0 {
			if err := send(frame); err != nil {
				return err
			}
			pause(ctx, framePause+time.Duration(watchers)*pausePerWatcher)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-news:
			due = false
		case <-keepAlive:
			due = true
		}
	}
}

// next returns what is new after a position, and moves that on.
func (f *feed) next(at *position) (frame livetext.Frame, watchers int, gone bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if at.record < f.last {
		frame.After = max(at.record, f.after)
		for _, record := range f.recent {
			if record.ID > frame.After {
				frame.Records = append(frame.Records, record)
			}
		}
		at.record = f.last
	}
	frame.Pieces, at.drafts = f.board.Since(at.drafts)
	return frame, len(f.waiting), f.gone
}
