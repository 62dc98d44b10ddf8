package request

import (
	"reflect"
	"testing"

	"github.com/tinylib/msgp/msgp"
)

// The packing code is generated, and would drop a field that was added since.
func TestMessagePackHoldsEveryLoggedField(t *testing.T) {
	packed, err := (&Record{}).MarshalMsg(nil)
	if err != nil {
		t.Fatal(err)
	}
	fields, _, err := msgp.ReadArrayHeaderBytes(packed)
	logged := reflect.TypeFor[Record]().NumField() - 1 // all but Response
	if err != nil || int(fields) != logged {
		t.Errorf("%d of %d fields are packed (%v): run make generate", fields, logged, err)
	}
}
