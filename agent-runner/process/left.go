package process

// LeftRunning reports whether a program of the group may have outlived the command that started it, or still runs.
func (g *Group) LeftRunning() bool {
	children.Lock()
	started, hasSessions := children.groups[g], len(g.sessions) > 0
	children.Unlock()
	return hasSessions || started && len(family{mark: g.mark}.members()) > 0
}
