package wire

import (
	"bytes"

	"github.com/tokenpace/tokenpace/internal/request"
)

// audioDialect is the typed events of OpenAI's transcriptions and speech, and of Mistral's transcriptions.
func audioDialect() dialect {
	return dialect{
		fits: func(v value) bool { return isSpeech(v) || bytes.HasPrefix(v.get("type").raw(), []byte("transcript")) },
		read: readAudio,
		operation: func(first value) string {
			if isSpeech(first) {
				return request.GenerateContent
			}
			return request.Transcription
		},
	}
}

func isSpeech(event value) bool {
	return bytes.HasPrefix(event.get("type").raw(), []byte("speech.audio."))
}

func readAudio(d *Decoder, event value) {
	var delta Delta
	switch string(event.get("type").raw()) {
	case "transcript.text.delta", "transcript.text.segment", "transcription.text.delta":
		delta.addText(Answer, event.either("delta", "text"))
	case "speech.audio.delta":
		delta.addMedia(event.get("audio"))
	case "transcript.text.done", "transcription.done", "speech.audio.done":
		delta.Finish = Natural
		d.noteModel(event.get("model"))
		d.readOpenAIUsage(event.get("usage"))
	default:
		d.noteErrorEvent(event)
	}
	d.emit(delta)
}
