package main

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"strconv"
)

// pprofAddress is on loopback, since profiles show memory. Only "kubectl port-forward" reaches it.
const pprofAddress = "127.0.0.1:6060"

// levelDebug is logr's V(1). There is no level beyond it, since client-go would then log the bodies of Secrets.
const levelDebug = slog.Level(-1)

var logLevels = map[string]slog.Level{"error": slog.LevelError, "info": slog.LevelInfo, "debug": levelDebug}

// flags are the settings that can be given on the command line. Each defaults to an environment variable.
type flags struct {
	logLevel slog.Level
	// pprofAddress is empty for no profiles.
	pprofAddress string
	// command is what follows the flags.
	command []string
}

func parseFlags(args []string, getenv func(string) string, usage io.Writer) (flags, error) {
	pprofByDefault, err := strconv.ParseBool(cmp.Or(getenv("BELAY_PPROF"), "false"))
	if err != nil {
		return flags{}, fmt.Errorf("BELAY_PPROF is %q; it must be true or false", getenv("BELAY_PPROF"))
	}
	set := flag.NewFlagSet("manager", flag.ContinueOnError)
	set.SetOutput(usage)
	levelName := set.String("log-level", cmp.Or(getenv("BELAY_LOG_LEVEL"), "info"), "error, info or debug")
	pprof := set.Bool("pprof", pprofByDefault, "serve Go's profiles on "+pprofAddress)
	if err := set.Parse(args); err != nil {
		return flags{}, err
	}

	level, known := logLevels[*levelName]
	if !known {
		return flags{}, fmt.Errorf("the log level is %q; it must be error, info or debug", *levelName)
	}
	parsed := flags{logLevel: level, command: set.Args()}
	if *pprof {
		parsed.pprofAddress = pprofAddress
	}
	return parsed, nil
}

// logHandler writes a line of JSON for each record at or above the level.
func (f flags) logHandler(out io.Writer) slog.Handler {
	return slog.NewJSONHandler(out, &slog.HandlerOptions{
		Level: f.logLevel,
		ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
			// slog's own name for this level is "DEBUG+3".
			if attr.Key == slog.LevelKey && attr.Value.Equal(slog.AnyValue(levelDebug)) {
				return slog.String(slog.LevelKey, "DEBUG")
			}
			return attr
		},
	})
}
