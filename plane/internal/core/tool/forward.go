package tool

import "encoding/json"

// Forward makes a tool that only names another, with arguments for it. The gate judges, shows and
// runs its call as a call of that other tool, which must be one of those given to Front.
func Forward(name, description string, schema json.RawMessage, target func(arguments json.RawMessage) (tool, toolArguments string)) *Tool {
	t := must(FromSchema(schema, Spec[json.RawMessage]{Name: name, Description: description}))
	t.forward = target
	return t
}

// Front returns a tool made by Forward, followed by tools that the model is not shown and reaches
// through it. Each keeps its own name and level.
func (t *Tool) Front(behind []*Tool) []*Tool {
	list := append(make([]*Tool, 0, len(behind)+1), t)
	for _, other := range behind {
		hidden := *other
		hidden.via = t
		list = append(list, &hidden)
	}
	return list
}
