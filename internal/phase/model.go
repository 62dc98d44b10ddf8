package phase

import "strings"

const maxModels = 64

// model is what has been learned of one model's prefills.
type model struct {
	curve curve
	// perStep holds the tokens per step of recent prompts. Its top is the engine's budget, or less.
	perStep window
	// split holds the sizes of prompts that seem to have needed several steps.
	split window
	// fullStep holds the lengths of steps that used the whole budget.
	fullStep window
	// leavesRoom: was a step short of full, though a request was waiting for it?
	leavesRoom poll
	used       int
}

// models keeps the most recently used.
type models struct {
	byName map[string]*model
	uses   int
}

func (ms *models) get(name string) *model {
	m := ms.byName[name]
	if m == nil {
		if ms.byName == nil {
			ms.byName = map[string]*model{}
		}
		if len(ms.byName) == maxModels {
			ms.dropOldest()
		}
		m = &model{}
		ms.byName[strings.Clone(name)] = m
	}
	ms.uses++
	m.used = ms.uses
	return m
}

func (ms *models) dropOldest() {
	oldest, used := "", ms.uses+1
	for name, m := range ms.byName {
		if m.used < used {
			oldest, used = name, m.used
		}
	}
	delete(ms.byName, oldest)
}
