// Api prints what a program can use of some packages, one fact on a line. A line that a later version lacks is a break.
//
// It reads "IMPORTPATH EXPORTFILE" lines, as go list -export prints them. Types go by their names alone, so a type that
// moves to another package behind an alias is no break, and its fields and methods are still compared.
package main

import (
	"errors"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"os"
	"strings"
)

func main() {
	for {
		var path, export string
		if _, err := fmt.Scanln(&path, &export); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}
		lookup := func(string) (io.ReadCloser, error) { return os.Open(export) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", lookup).Import(path)
		if err != nil {
			log.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				describe(strings.TrimPrefix(path, "github.com/penstock-go/penstock/")+"."+name, object)
			}
		}
	}
}

func describe(name string, object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		fmt.Println(name, text(object.Type()), "=", object.Val())
	case *types.TypeName:
		describeType(name, types.Unalias(object.Type()))
	default:
		fmt.Println(name, text(object.Type()))
	}
}

func describeType(name string, t types.Type) {
	if types.Comparable(t) {
		fmt.Println(name, "is comparable")
	}
	if fields, ok := t.Underlying().(*types.Struct); ok {
		fmt.Println(name, "struct")
		for field := range fields.Fields() {
			if field.Exported() {
				fmt.Println(name+"."+field.Name(), text(field.Type()))
			}
		}
	} else {
		fmt.Println(name, text(t.Underlying()))
	}
	for receiver, of := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				fmt.Println(name+"."+method.Obj().Name(), "on a", receiver, text(method.Type()))
			}
		}
	}
}

// text leaves out the names of a function's parameters, which no caller depends on.
func text(t types.Type) string {
	f, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, func(*types.Package) string { return "" })
	}
	var constraints, parameters, results []string
	for p := range f.TypeParams().TypeParams() {
		constraints = append(constraints, text(p.Constraint()))
	}
	for p := range f.Params().Variables() {
		parameters = append(parameters, text(p.Type()))
	}
	for r := range f.Results().Variables() {
		results = append(results, text(r.Type()))
	}
	return fmt.Sprintf("func%v(%s) %v variadic=%t", constraints, strings.Join(parameters, ", "), results, f.Variadic())
}
