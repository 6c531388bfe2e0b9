package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
)

// stat is one process, as /proc shows it.
type stat struct {
	pid, parent, processGroup, session int
	dead                               bool
}

// byParent reads the process table.
func byParent() map[int][]stat {
	table := map[int][]stat{}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if s, exists := readStat(pid); exists {
			table[s.parent] = append(table[s.parent], s)
		}
	}
	return table
}

// readStat reads the fields that follow the program's name. See proc_pid_stat(5).
func readStat(pid int) (s stat, exists bool) {
	const state, parent, processGroup, session, threads = 0, 1, 2, 3, 17
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(line[bytes.LastIndexByte(line, ')')+1:])
	if len(fields) <= threads {
		return stat{}, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(string(fields[field]))
		return n
	}
	s = stat{pid: pid, parent: number(parent), processGroup: number(processGroup), session: number(session)}
	// A process whose first thread has exited shows as a zombie while its other threads run.
	s.dead = fields[state][0] == 'Z' && number(threads) <= 1
	return s, true
}

// hasInEnvironment reports whether the process was started with text among its variables.
func (s stat) hasInEnvironment(text string) bool {
	env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", s.pid))
	return bytes.Contains(env, []byte(text))
}
