package schema

import "reflect"

// JSONSchema returns a JSON Schema of the scenario, for editors. It has the
// usual spellings, so it flags some that the loader forgives.
func (k *Key) JSONSchema() map[string]any {
	schema := tableSchema(k)
	schema["$schema"], schema["title"] = "http://json-schema.org/draft-07/schema#", "moesim scenario"
	return schema
}

func tableSchema(k *Key) map[string]any {
	properties := map[string]any{}
	for i := range k.Keys {
		child := &k.Keys[i]
		schema := valueSchema(child, child.Type)
		schema["description"] = child.Help
		properties[child.Short()] = schema
	}
	return map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
}

func valueSchema(k *Key, t reflect.Type) map[string]any {
	switch {
	case t.Kind() == reflect.Slice:
		return map[string]any{"type": "array", "items": valueSchema(k, t.Elem())}
	case t.Kind() == reflect.Struct && textual(t): // a length, which also has short forms
		schema := tableSchema(k)
		schema["type"] = []string{"integer", "string", "object"}
		return schema
	case t.Kind() == reflect.Struct:
		return tableSchema(k)
	case k.Choices != nil:
		return map[string]any{"type": "string", "enum": k.Choices}
	case textual(t) || t.Kind() == reflect.String: // quantities carry their units
		return map[string]any{"type": "string"}
	case t.Kind() == reflect.Bool:
		return map[string]any{"type": "boolean"}
	case t.Kind() == reflect.Int:
		return map[string]any{"type": "integer", "minimum": 0}
	default:
		return map[string]any{"type": "number", "minimum": 0}
	}
}
