#pragma once

#include <array>
#include <cstdlib>
#include <optional>
#include <string>

namespace cumemlab::explain {

struct job_member {
  std::string job;  // What the launcher's variables say of it; some say nothing.
  std::string rank;
  std::string restarts;  // What they say of its earlier attempts; some repeat themselves.
};

// By the innermost launcher: torchrun can run under mpirun or srun, and mpirun under Slurm.
inline std::optional<job_member> own_place_in_job() {
  struct launcher {
    const char* rank;
    std::array<const char*, 4> job;
  };
  constexpr std::array launchers{
      launcher{"RANK", {"TORCHELASTIC_RUN_ID", "MASTER_PORT"}},
      launcher{"OMPI_COMM_WORLD_RANK",
               {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_ess_jobid"}},
      launcher{"PMIX_RANK", {"PMIX_NAMESPACE"}}, launcher{"PMI_RANK", {"PMI_JOBID", "PMI_KVSNAME"}},
      launcher{"SLURM_PROCID", {"SLURM_STEP_ID"}},
      // Kubeflow and Kubernetes number the pods.
      launcher{"PET_NODE_RANK", {}}, launcher{"JOB_COMPLETION_INDEX", {}}};
  const auto value = [](const char* name) {
    return name != nullptr && std::getenv(name) != nullptr ? std::string(std::getenv(name)) : "";
  };
  for (const launcher& each : launchers) {
    job_member found{value("SLURM_JOB_ID"), value(each.rank).substr(0, 20),
                     value("SLURM_RESTART_COUNT") + "." + value("TORCHELASTIC_RESTART_COUNT")};
    for (const char* name : each.job)
      found.job += value(name).empty() ? "" : (found.job.empty() ? "" : ".") + value(name);
    // RANK is a name that anyone might use.
    if (!found.rank.empty() &&
        (&each != launchers.data() || !(value(each.job[0]) + value(each.job[1])).empty()))
      return found;
  }
  return std::nullopt;
}

}  // namespace cumemlab::explain
