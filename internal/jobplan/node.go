package jobplan

import "belay.dev/belay/api/v1alpha1"

// NodeFault is a job whose workspace is about to move, since its node is lost or takes no more Pods.
type NodeFault struct {
	Message string
	// Lost is false if the node still runs the Pods that it has.
	Lost bool
}

func (in NodeFault) apply(s *step) {
	if s.Phase == v1alpha1.Running && !in.Lost {
		return
	}
	s.stop(failed(v1alpha1.JobReasonNodeLost, in.Message), CausePodLost)
	// If the node is only cut off, the command may yet report a success. Its files would be on the old volume.
	s.Dead = s.Phase == v1alpha1.Running
}
