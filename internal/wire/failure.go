package wire

import "strings"

// noteError reads the value of an "error" key, which is null or empty in some healthy events.
func (d *Decoder) noteError(v value) {
	if v.isObject() || v.size() > 0 {
		d.fail(v)
	}
}

// noteErrorEvent reads an event that may hold an error, or be one.
func (d *Decoder) noteErrorEvent(event value) {
	d.noteError(event.get("error"))
	if d.Failed || event.get("type").is("error") || event.get("object").is("error") {
		d.fail(event)
	}
}

// fail notes an error, and its own HTTP status if its fields give one.
func (d *Decoder) fail(fields value) {
	d.failWith(statusIn(fields))
	d.failWith(statusOfError(fields.get("code").text()))
	d.failWith(statusOfError(fields.get("type").text()))
}

// failWith keeps the first status that is not 0.
func (d *Decoder) failWith(status int) {
	d.Failed = true
	if d.FailureStatus == 0 {
		d.FailureStatus = status
	}
}

// statusIn finds an HTTP error status, or gives 0. TGI's http_status_code is
// left out: it is 422 for every error, overload included.
func statusIn(fields value) int {
	for _, key := range [...]string{"code", "status_code", "status"} {
		if status := fields.get(key).count(); status >= 400 && status < 600 {
			return int(status)
		}
	}
	return 0
}

// statusOfError gives the HTTP status that OpenAI, Anthropic or Bedrock send with an error of this type or code, or 0.
func statusOfError(name string) int {
	switch strings.ToLower(name) {
	case "invalid_request_error", "invalid_request", "invalid_prompt", "context_length_exceeded", "badrequesterror",
		"exceed_context_size_error", "request_too_large", "content_policy_violation", "content_filter",
		"authentication_error", "invalid_api_key", "billing_error", "permission_error",
		"not_found_error", "model_not_found", "notfounderror",
		"invalid_image", "invalid_image_format", "invalid_image_url", "invalid_base64_image", "image_too_large",
		"validationexception", "accessdeniedexception", "resourcenotfoundexception":
		return 400
	case "rate_limit_error", "rate_limit_exceeded", "ratelimiterror", "too_many_requests", "insufficient_quota", "throttlingexception":
		return 429
	case "server_error", "api_error", "overloaded_error", "timeout_error":
		return 500
	}
	return 0
}
