package usercode

// Processor is an instance of code with keyed state and timers.
type Processor interface{}

// NewProcessor starts an instance.
type NewProcessor func(Instance) Processor
