package phase

import "strings"

const maxModels = 64

// model is what has been learned of one model's prefills.
type model struct {
	prefills prefills
	// perStep holds the tokens per step of recent prompts. Its top is the engine's budget, or less.
	perStep window
	// split holds the sizes of prompts that seem to have needed several steps.
	split window
	// fullStep holds the lengths of steps that used the whole budget.
	fullStep window
	// leavesRoom: was a step short of full, though a request was waiting for it?
	leavesRoom poll
}

// models keeps a T for each of the most recently used names.
type models[T any] struct {
	byName map[string]*entry[T]
	uses   int
}

type entry[T any] struct {
	value T
	used  int
}

func (ms *models[T]) get(name string) *T {
	e := ms.byName[name]
	if e == nil {
		if ms.byName == nil {
			ms.byName = map[string]*entry[T]{}
		}
		if len(ms.byName) == maxModels {
			ms.dropOldest()
		}
		e = &entry[T]{}
		ms.byName[strings.Clone(name)] = e
	}
	ms.uses++
	e.used = ms.uses
	return &e.value
}

func (ms *models[T]) dropOldest() {
	oldest, used := "", ms.uses+1
	for name, e := range ms.byName {
		if e.used < used {
			oldest, used = name, e.used
		}
	}
	delete(ms.byName, oldest)
}
