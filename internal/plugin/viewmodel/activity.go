package viewmodel

import (
	"belay.dev/belay/api/v1alpha1"
	"belay.dev/belay/internal/livetext"
)

// SetActivities says of each running round what it is doing.
func (o *Overview) SetActivities(activities []livetext.Activity) {
	byName := map[string]*livetext.Activity{}
	for i := range activities {
		byName[activities[i].Task] = &activities[i]
	}
	for _, task := range o.Tasks {
		for i := range task.Rounds {
			round := &task.Rounds[i]
			if round.Phase == v1alpha1.Running {
				round.Activity = byName[round.Name]
			}
		}
	}
}
