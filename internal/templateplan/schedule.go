package templateplan

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The manager's image has no time zones.

	"github.com/netresearch/go-cron"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"belay.dev/belay/api/v1alpha1"
)

// cronParser reads a line as a CronJob does: where both the day of the month and of the week are set, either is enough.
var cronParser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor |
	cron.DowOrDom | cron.LenientSteps | cron.DowStepToSaturday | cron.StrictDays).WithMaxSearchYears(10)

// timetable has the ticks of a schedule. The library moves a tick in an hour that daylight saving skips to the hour
// after it. A tick in an hour that is repeated comes twice there, and a timetable leaves out the second.
type timetable struct{ spec *cron.SpecSchedule }

func parseSchedule(schedule v1alpha1.Schedule) (timetable, error) {
	zone, err := time.LoadLocation(schedule.TimeZone)
	if err != nil || zone == time.Local {
		return timetable{}, fmt.Errorf("%q is not a time zone such as Europe/Berlin", schedule.TimeZone)
	}
	if strings.Contains(schedule.Cron, "TZ=") {
		return timetable{}, errors.New("put the time zone in timeZone, not in cron")
	}
	parsed, err := cronParser.Parse(strings.TrimSpace(schedule.Cron))
	if err != nil {
		return timetable{}, fmt.Errorf("cron %q: %w", schedule.Cron, err)
	}
	spec, hasFixedTimes := parsed.(*cron.SpecSchedule)
	if !hasFixedTimes {
		return timetable{}, fmt.Errorf(`cron %q names no times; write five fields, such as "*/15 * * * *"`,
			schedule.Cron)
	}
	if spec.Minute == 0 || spec.Hour == 0 || spec.Dom == 0 || spec.Month == 0 || spec.Dow == 0 {
		return timetable{}, fmt.Errorf("cron %q has a field with no value", schedule.Cron)
	}
	spec.Location = zone
	return timetable{spec}, nil
}

// next returns the first tick after a time.
func (t timetable) next(after time.Time) time.Time {
	tick := t.spec.Next(after)
	for t.isRepeat(tick) {
		tick = t.spec.Next(tick)
	}
	return tick
}

// previous returns the last tick before a time.
func (t timetable) previous(before time.Time) time.Time {
	tick := t.spec.Prev(before)
	for t.isRepeat(tick) {
		tick = t.spec.Prev(tick)
	}
	return tick
}

// isRepeat reports whether the clocks showed the tick's time once already, before they were set back. That does not
// count for a schedule of every hour, such as "*/5 * * * *", which is meant to leave no gap.
func (t timetable) isRepeat(tick time.Time) bool {
	const everyHour = 1<<24 - 1
	if tick.IsZero() || t.spec.Hour&everyHour == everyHour {
		return false
	}
	tick = tick.In(t.spec.Location)
	changed, _ := tick.ZoneBounds()
	_, offset := tick.Zone()
	_, offsetBefore := changed.Add(-time.Second).In(t.spec.Location).Zone()
	setBack := time.Duration(offsetBefore-offset) * time.Second
	return !changed.IsZero() && tick.Sub(changed) < setBack
}

// Tick is a time at which a schedule is due.
type Tick struct {
	// Schedule identifies the schedule for as long as its times stay the same, and Source names it for people.
	Schedule, Source string
	Time             time.Time
	Inputs           map[string]string
	// Missed is true if a later tick is due too. It then stands for all the earlier ones that were missed.
	Missed bool
}

// Agenda is where a template's schedules stand.
type Agenda struct {
	Due []Tick
	// Status is to be written once the due ticks are in the journal.
	Status []v1alpha1.ScheduleStatus
	// Next is the first tick that is not due yet, or zero.
	Next time.Time
}

// Ticks returns the ticks that have come since the template's status was written.
func Ticks(template *v1alpha1.AgentWorkflowTemplate, now time.Time) (agenda Agenda) {
	now = now.Truncate(time.Second)
	// Schedules may have the same times and other inputs. They are told apart by their order.
	twins := map[string]int{}
	for _, schedule := range template.Spec.Schedules {
		times, err := parseSchedule(schedule)
		if err != nil {
			continue // Check reports it.
		}
		source := fmt.Sprintf("schedule %s (%s)", schedule.Cron, cmp.Or(schedule.TimeZone, "UTC"))
		twins[source]++
		tickAt := func(at time.Time, missed bool) Tick {
			return Tick{Schedule: fmt.Sprint(source, " ", twins[source]), Source: source, Time: at.UTC(),
				Inputs: scheduleInputs(schedule), Missed: missed}
		}

		since := dueSince(template, schedule, now)
		latest := times.previous(now.Add(time.Second))
		if latest.After(since) {
			if missed := times.previous(latest); missed.After(since) {
				agenda.Due = append(agenda.Due, tickAt(missed, true))
			}
			agenda.Due = append(agenda.Due, tickAt(latest, false))
			since = latest
		}
		agenda.Status = append(agenda.Status,
			v1alpha1.ScheduleStatus{Cron: schedule.Cron, TimeZone: schedule.TimeZone, Since: metav1.NewTime(since)})

		next := times.next(now)
		if agenda.Next.IsZero() || next.Before(agenda.Next) {
			agenda.Next = next
		}
	}
	return agenda
}

// dueSince returns the time after which a schedule's ticks are due. A schedule that an edit has brought counts from
// now, so that an edit never starts a run for a time that has passed.
func dueSince(template *v1alpha1.AgentWorkflowTemplate, schedule v1alpha1.Schedule, now time.Time) time.Time {
	for _, status := range template.Status.Schedules {
		if status.Cron == schedule.Cron && status.TimeZone == schedule.TimeZone {
			return status.Since.Time
		}
	}
	isAsCreated := template.Generation == 1
	if isAsCreated && template.CreationTimestamp.Time.Before(now) {
		return template.CreationTimestamp.Time
	}
	return now
}

func scheduleInputs(schedule v1alpha1.Schedule) map[string]string {
	inputs := map[string]string{}
	for name, value := range schedule.Inputs {
		inputs[name] = string(value)
	}
	return inputs
}
