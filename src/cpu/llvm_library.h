#pragma once

#include <cstddef>
#include <string>

namespace thor::cpu {

/// The C functions of llvmlite's shared library that Thor calls. Its Python layer is never imported, which would take
/// longer than a compilation. Numba may use the same copy of the library, so Thor sets none of LLVM's global options.
class LlvmLibrary {
 public:
  using Handle = void*;
  using Text = const char*;

  /// The first call asks the host hook. It loads nothing.
  static const std::string& path();
  /// Loads the library at first use, for ever. Throws `DeviceError`.
  static const LlvmLibrary& get();

 private:
  /// Converts to a pointer to any function.
  struct Symbol {
    void* address;
    template <typename Signature>
    operator Signature*() const {
      return reinterpret_cast<Signature*>(address);
    }
  };

  explicit LlvmLibrary(void* library) : library_(library) {}
  Symbol find(const char* name) const;

  void* library_;

 public:
  void (*initialize_native_target)() = find("LLVMPY_InitializeNativeTarget");
  void (*initialize_native_printer)() = find("LLVMPY_InitializeNativeAsmPrinter");
  void (*initialize_all_target_infos)() = find("LLVMPY_InitializeAllTargetInfos");
  void (*initialize_all_targets)() = find("LLVMPY_InitializeAllTargets");
  void (*initialize_all_target_mcs)() = find("LLVMPY_InitializeAllTargetMCs");
  void (*initialize_all_printers)() = find("LLVMPY_InitializeAllAsmPrinters");
  void (*dispose_text)(Text) = find("LLVMPY_DisposeString");

  Handle (*find_target)(Text triple, Text* error) = find("LLVMPY_GetTargetFromTriple");
  Handle (*create_machine)(Handle target, Text triple, Text cpu, Text features, int level, Text relocation,
                           Text code_model, int print, int jit, Text abi) = find("LLVMPY_CreateTargetMachine");
  void (*dispose_machine)(Handle) = find("LLVMPY_DisposeTargetMachine");
  Handle (*create_layout)(Handle machine) = find("LLVMPY_CreateTargetMachineData");
  void (*describe_layout)(Handle layout, Text* text) = find("LLVMPY_CopyStringRepOfTargetData");
  void (*dispose_layout)(Handle) = find("LLVMPY_DisposeTargetData");

  Handle (*create_context)() = find("LLVMPY_ContextCreate");
  void (*dispose_context)(Handle) = find("LLVMPY_ContextDispose");
  Handle (*parse)(Handle context, Text source, Text* error) = find("LLVMPY_ParseAssembly");
  int (*verify)(Handle module, Text* error) = find("LLVMPY_VerifyModule");
  void (*set_triple)(Handle module, Text triple) = find("LLVMPY_SetTarget");
  void (*set_layout)(Handle module, Text layout) = find("LLVMPY_SetDataLayout");
  void (*dispose_module)(Handle) = find("LLVMPY_DisposeModule");

  Handle (*create_tuning)() = find("LLVMPY_CreatePipelineTuningOptions");
  void (*dispose_tuning)(Handle) = find("LLVMPY_DisposePipelineTuningOptions");
  Handle (*create_pass_builder)(Handle machine, Handle tuning) = find("LLVMPY_CreatePassBuilder");
  void (*dispose_pass_builder)(Handle) = find("LLVMPY_DisposePassBuilder");
  Handle (*create_passes)() = find("LLVMPY_CreateNewModulePassManager");
  void (*add_sroa)(Handle passes) = find("LLVMPY_module_AddSROAPass");
  void (*run_passes)(Handle passes, Handle module, Handle builder) = find("LLVMPY_RunNewModulePassManager");
  void (*dispose_passes)(Handle) = find("LLVMPY_DisposeNewModulePassManger");  // llvmlite's spelling.

  Handle (*emit)(Handle machine, Handle module, int as_object, Text* error) = find("LLVMPY_TargetMachineEmitToMemory");
  const char* (*buffer_start)(Handle buffer) = find("LLVMPY_GetBufferStart");
  size_t (*buffer_size)(Handle buffer) = find("LLVMPY_GetBufferSize");
  void (*dispose_buffer)(Handle) = find("LLVMPY_DisposeMemoryBuffer");
};

}  // namespace thor::cpu
