package journal

import "context"

// SetRefusal notes what the provider last said against an AgentModel, or "" after a success. version
// identifies the settings and key that it was said of.
func (j *Journal) SetRefusal(ctx context.Context, model, version, problem string) error {
	known, err := j.Refusal(ctx, model, version)
	if err != nil || known == problem {
		return err
	}
	return j.write(ctx, func(t *tx) {
		t.exec(`DELETE FROM refusals WHERE model = $1`, model)
		if problem != "" {
			t.exec(`INSERT INTO refusals (model, version, problem) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
				model, version, []byte(problem))
		}
	})
}

// Refusal returns what SetRefusal noted for this version of an AgentModel.
func (j *Journal) Refusal(ctx context.Context, model, version string) (string, error) {
	t := j.read(ctx)
	problems := column[string](t, `SELECT problem FROM refusals WHERE model = $1 AND version = $2`, model, version)
	if len(problems) == 0 {
		return "", t.err
	}
	return problems[0], t.err
}

// DeleteRefusal forgets what was noted for any version of an AgentModel.
func (j *Journal) DeleteRefusal(ctx context.Context, model string) error {
	return j.write(ctx, func(t *tx) { t.exec(`DELETE FROM refusals WHERE model = $1`, model) })
}
